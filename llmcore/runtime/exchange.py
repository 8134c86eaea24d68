"""One attempt: send a request, and feed its response to the reader."""

import math
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import cast

import httpx
import trio

from llmcore.core.inflate import inflater
from llmcore.core.reader import ResponseReader
from llmcore.errors import (
    DeadlineExceededError,
    InvalidProviderOutputError,
    InvalidRequestError,
    LLMError,
    TransportError,
)
from llmcore.provider.secrets import redact_url
from llmcore.values import TurnEvent

from .credentials import authenticated, scrub
from .environment import Environment
from .outlet import READ_AHEAD, Outlet
from .pool import current_pool

CONNECT_SECONDS = 10.0
TRAILER_SECONDS = 3.0
"""How long to wait for usage after the finish reason, or for the rest of an error's body."""
LINGER_SECONDS = 0.05
"""How long to wait for the body to end after its last event, which is what keeps the connection."""

_NETWORK_ERRORS = (httpx.RequestError, httpx.StreamError, OSError, trio.BrokenResourceError)
_DEFAULT_HEADERS = {"user-agent": "llmcore", "accept-encoding": "identity"}
_CHUNKS_PER_CHECKPOINT = 256
_MOST_BUFFERED_CHUNKS = 2**14
_TIMER_STEP = 0.001


class Attempt:
    """Events go straight to the outlet, unless there are hooks, which `inspect` runs before it queues them."""

    def __init__(
        self,
        reader: ResponseReader,
        outlet: Outlet,
        idle_timeout: float,
        inspect: Callable[[list[TurnEvent]], Awaitable[None]] | None,
    ) -> None:
        self.first_event_at: float | None = None
        self._reader = reader
        self._outlet = outlet
        self._idle_timeout = idle_timeout
        self._inspect = inspect
        self._idle = trio.CancelScope()
        self._idle_since = -math.inf
        self._body_ended = False

    async def run(self, environment: Environment) -> None:
        """Raises an `LLMError` with no credential in it, unless the turn was read to its end."""
        reader = self._reader
        try:
            broken = await self._exchange(environment)
            if reader.status is None and broken:
                raise broken
            await self._hand_over(reader.close(broken))
            if reader.failure:
                raise reader.failure
        except LLMError as error:
            scrub(error, reader.secrets)
            raise

    async def _exchange(self, environment: Environment) -> LLMError | None:
        """Returns what broke the exchange, if anything did. Whether that matters is for the reader to say."""
        outbound = self._reader.outbound
        url = _parsed(outbound.http.url)
        headers = _DEFAULT_HEADERS | await authenticated(outbound, url, environment, self._reader.secrets)
        request = httpx.Request(
            "POST", url, headers=headers, content=outbound.content, extensions={"timeout": {"connect": CONNECT_SECONDS}}
        )
        own = outbound.model.provider.transport or environment.transport
        transport = own or current_pool().take(url)
        try:
            with self._idle:
                self._expect_bytes()
                await self._receive(await transport.handle_async_request(request))
                return None
        except InvalidProviderOutputError as broken_compression:
            return broken_compression
        except LLMError:  # One of them is also an OSError.
            raise
        except _NETWORK_ERRORS as error:
            return _network_error(error, url.netloc.decode(), self._reader.status)
        finally:
            if own is None:
                with trio.CancelScope(shield=True):
                    await (current_pool().give_back(url, transport) if self._body_ended else transport.aclose())
        return DeadlineExceededError(
            f"the provider sent nothing for {self._idle_timeout:g} s (idle_timeout)",
            deadline="idle_timeout",
            stage="send" if self._reader.status is None else "stream",
            retryable=True,
        )

    async def _receive(self, response: httpx.Response) -> None:
        stream = cast(httpx.AsyncByteStream, response.stream)
        body = aiter(stream)
        try:
            self._reader.start(response.status_code, dict(response.headers.items()))
            await self._read(body, response.headers.get("content-encoding", ""))
            if not (self._body_ended or self._reader.failure):
                with trio.move_on_after(LINGER_SECONDS), suppress(*_NETWORK_ERRORS):
                    self._body_ended = await _skip_rest(body)
        finally:
            with trio.CancelScope(shield=True):
                if not self._body_ended:
                    await _unwind(body)
                await stream.aclose()

    async def _read(self, body: AsyncIterator[bytes], content_encoding: str) -> None:
        reader, outlet, inflate = self._reader, self._outlet, inflater(content_encoding)
        self._expect_bytes()
        pieces = 0
        async for chunk in body:
            events = None
            for piece in inflate(chunk):
                events = reader.feed(piece)
                if self._inspect or len(outlet.events) >= READ_AHEAD or self.first_event_at is None:
                    await self._hand_over(events)
                elif events:
                    outlet.put(events)
                if reader.done:
                    return
                # A body that is always ready never yields by itself, and deadlines are only noticed at checkpoints.
                pieces += 1 + (len(piece) >> 10)
                if pieces >= _CHUNKS_PER_CHECKPOINT:
                    pieces = 0
                    await trio.lowlevel.checkpoint()
            if events or not reader.finished:
                self._expect_bytes()
        self._body_ended = True

    async def _hand_over(self, events: list[TurnEvent]) -> None:
        if events and self.first_event_at is None:
            self.first_event_at = trio.current_time()
        if not (self._inspect or len(self._outlet.events) >= READ_AHEAD):
            self._outlet.put(events)
            return
        # Time spent on the caller's side is not the server's silence.
        deadline, paused_at = self._idle.deadline, trio.current_time()
        self._idle.deadline = math.inf
        if self._inspect:
            await self._inspect(events)
        else:
            self._outlet.put(events)
        if len(self._outlet.events) >= READ_AHEAD:
            await self._outlet.delivered()
        self._idle.deadline = deadline + trio.current_time() - paused_at

    def _expect_bytes(self) -> None:
        now = trio.current_time()
        if self._reader.finished:
            self._idle.deadline = now + min(self._idle_timeout, TRAILER_SECONDS)
        elif (
            now - self._idle_since >= _TIMER_STEP
        ):  # Moving a deadline costs too much to do for every chunk of a burst.
            self._idle_since = now
            self._idle.deadline = now + self._idle_timeout


@lru_cache(maxsize=256)
def _parsed(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url)
        if parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise InvalidRequestError(f"base_url gives an invalid URL: {redact_url(url)!r}", stage="send")


async def _skip_rest(body: AsyncIterator[bytes]) -> bool:
    """Read on without looking, and say whether the body ended."""
    for _ in range(_MOST_BUFFERED_CHUNKS):
        if await anext(body, None) is None:
            return True
    return False


async def _unwind(body: AsyncIterator[bytes]) -> None:
    """End a body that is half read.

    httpx nests several async generators, and closing the outermost leaves the others to the garbage collector. Reading
    on in a cancelled scope raises `Cancelled` in the innermost, which unwinds them all.
    """
    with trio.CancelScope() as scope, suppress(*_NETWORK_ERRORS):
        scope.cancel()
        await _skip_rest(body)


def _network_error(cause: Exception, host: str, status: int | None) -> LLMError:
    error: LLMError
    reason = str(cause) or type(cause).__name__
    if isinstance(cause, httpx.ConnectTimeout):
        problem = f"connecting to {host} took more than {CONNECT_SECONDS:g} s"
        error = DeadlineExceededError(problem, deadline="connect", stage="send", retryable=True)
    elif status is not None:
        error = TransportError(f"the connection broke before the provider finished its answer: {reason}")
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
