"""What the network raised, as an error that says what to do about it."""

import ssl

import httpx
import trio

from llmcore.errors import DeadlineExceededError, LLMError, TransportError

from .connection import CONNECT_SECONDS

NETWORK_ERRORS = (httpx.HTTPError, httpx.StreamError, OSError, trio.BrokenResourceError, trio.ClosedResourceError)


def network_error(cause: Exception, host: str, status: int | None) -> LLMError:
    """The error for one of `NETWORK_ERRORS`. `status` is that of the response, if its head had come."""
    error: LLMError
    reason = str(cause) or type(cause).__name__
    if isinstance(cause, httpx.ConnectTimeout):
        problem = f"connecting to {host} took more than {CONNECT_SECONDS:g} s"
        error = DeadlineExceededError(problem, deadline="connect", stage="send", retryable=True)
    elif status is not None:
        error = TransportError(f"the connection broke before the provider finished its answer: {reason}")
    elif isinstance(cause, httpx.ProxyError):
        problem = f"connecting to {host} was refused: {reason}; check HTTPS_PROXY and NO_PROXY"
        error = TransportError(problem, stage="send", retryable=not reason.startswith("4"))
    elif untrusted := _certificate_error(cause):
        advice = "for a private CA, set SSL_CERT_FILE"
        error = TransportError(f"{host} is not trusted: {untrusted}; {advice}", stage="send", retryable=False)
    else:
        error = TransportError(f"no response from {host}: {reason}; check base_url and the network", stage="send")
    error.__cause__ = cause
    return error


def _certificate_error(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error
