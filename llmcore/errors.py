"""Everything that a call can raise.

LLMError
├ AuthenticationError
├ InvalidRequestError
│ └ ContextOverflowError
├ UnsupportedCapabilityError
├ BudgetExceededError
├ ConflictError
├ JournalError
├ ToolBindingError
├ ToolExecutionError
├ TransportError
├ DeadlineExceededError        also a TimeoutError
├ ProviderResponseError
│ ├ RateLimitError
│ └ QuotaExceededError
├ InvalidProviderOutputError
└ HookError
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, TypeAlias

from .values import JSON, AppliedPatch, Progress, ToolCall

Stage: TypeAlias = Literal[
    "options", "prepare", "credentials", "send", "response", "stream", "output", "tool", "hook", "journal"
]
Deadline: TypeAlias = Literal["timeout", "turn_timeout", "idle_timeout", "connect", "stall_timeout"]


class LLMError(Exception):
    """The base of all llmcore's errors.

    `stage` says where the call was. `retryable` says whether the same request may succeed later, and `retry_after`
    how many seconds the server asked you to wait. `progress` says what the call did, paid for and left open.
    `status`, `request_id` and `body` come from the provider's response, if there was one. `body` is parsed
    JSON or else text, and for a malformed frame it is that frame. `message` has up to 2,000 characters of the
    provider's words. A pickled or stored error does not keep its `__cause__`.

    A credential that the server echoes becomes `[redacted]` in the message, `body`, `request_id`, notes and causes.
    That covers the key, signing headers, passwords in URLs, and headers and query parameters with such names as
    `authorization`, `cookie` or `*-token`, also if escaped for a URL or JSON, or cut off after 12 characters. Any
    other header's value counts if it starts with `Bearer`, `Basic` or `sk-`, or has 20 letters and digits in a row,
    unless it is named as an id or a trace.
    """

    _retryable_by_default: ClassVar[bool] = False

    def __init__(
        self,
        message: str,
        *,
        provider: str | None = None,
        model: str | None = None,
        turn: int | None = None,
        stage: Stage | None = None,
        patch_trace: tuple[AppliedPatch, ...] = (),
        retryable: bool | None = None,
        progress: Progress | None = None,
        status: int | None = None,
        request_id: str | None = None,
        body: JSON = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.provider = provider
        self.model = model
        self.turn = turn
        self.stage = stage
        self.patch_trace = patch_trace
        self.retryable = self._retryable_by_default if retryable is None else retryable
        self.progress = progress
        self.status = status
        self.request_id = request_id
        self.body = body
        self.retry_after = retry_after

    @property
    def message(self) -> str:
        """What went wrong, in the provider's words where it gave any."""
        return str(self.args[0])


class AuthenticationError(LLMError):
    """The credentials are missing, malformed or refused."""


class InvalidRequestError(LLMError):
    """The request is wrong: found here, or by the provider (400, 404, 422)."""


class ContextOverflowError(InvalidRequestError):
    """The prompt does not fit the model's context window, or has more bytes than the host takes (413)."""


class UnsupportedCapabilityError(LLMError):
    """The model cannot do what the request needs. Nothing was sent."""


class BudgetExceededError(LLMError):
    """A `Budget` or a run's own limit is used up, so the last message has no answer. `progress.state` holds it."""


class ConflictError(LLMError):
    """A journal has another writer, or has moved on since the state was loaded. Load it again."""


class JournalError(LLMError):
    """A journal's store failed, or one of its entries is damaged or too new to read. Nothing was overwritten."""


class ToolBindingError(LLMError):
    """A tool cannot be made, or lacks its handler or a service. Nothing was sent."""


class ToolExecutionError(LLMError):
    """The tool for `call` raised an exception that it does not expect, which is the `__cause__`."""

    def __init__(self, message: str, *, call: ToolCall | None = None, **details: Any) -> None:
        super().__init__(message, **details)
        self.call = call


class TransportError(LLMError):
    """The connection failed, or the stream ended before the provider finished."""

    _retryable_by_default = True


class DeadlineExceededError(LLMError, TimeoutError):
    """Time ran out. `deadline` names the limit."""

    def __init__(self, message: str, *, deadline: Deadline | None = None, **details: Any) -> None:
        super().__init__(message, **details)
        self.deadline = deadline


class ProviderResponseError(LLMError):
    """The provider reported a failure, over HTTP or inside the stream."""


class RateLimitError(ProviderResponseError):
    """Too many requests or tokens for now."""

    _retryable_by_default = True


class QuotaExceededError(ProviderResponseError):
    """The account's credit or quota is spent. Trying again will not help."""


class InvalidProviderOutputError(LLMError):
    """The provider sent a malformed frame, or output that is missing or breaks its schema."""


class HookError(LLMError):
    """A hook or stop condition raised an exception, which is the `__cause__`, or returned the wrong thing."""


def bad_argument(problem: str) -> InvalidRequestError:
    """The error for a mistake of the caller's that is found before anything is prepared or sent."""
    return InvalidRequestError(problem, stage="options")


@contextmanager
def checking_arguments() -> Iterator[None]:
    """Report a value's complaint about the caller's arguments as an `InvalidRequestError`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise bad_argument(str(error)) from None
