"""What the machines ask the runtime to do.

A `Machine` yields an effect and is resumed with its outcome, or has the effect's exception thrown into it.
"""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from llmcore.errors import LLMError
from llmcore.values import RunEvent, TurnEvent

if TYPE_CHECKING:
    from .reader import ResponseReader
    from .tool_step import ToolStep

T = TypeVar("T")


class Invoke(NamedTuple):
    """Call one of the caller's functions, sync or async, and give back its result."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


class Emit(NamedTuple):
    """Queue an event for the consumer."""

    event: RunEvent | TurnEvent


class AwaitDemand(NamedTuple):
    """Wait until the consumer has had every event and asks for another."""


class TakeTurn(NamedTuple):
    """Drive a turn machine under `turn_timeout`, wait until its events are delivered, and give back the result."""

    machine: "Machine[None]"


class Exchange(NamedTuple):
    """Send the reader's request once, feed it the response, and queue the events that it returns."""

    reader: "ResponseReader"
    attempt: int


class Backoff(NamedTuple):
    """Wait before the next attempt and give back `True`; or `False` at once, if that would pass a deadline."""

    seconds: float
    error: LLMError


class RunTools(NamedTuple):
    """Run a step's calls, telling it of each start and finish."""

    step: "ToolStep"


Effect: TypeAlias = Invoke | Emit | AwaitDemand | TakeTurn | Exchange | Backoff | RunTools
Machine: TypeAlias = Generator[Effect, Any, T]
