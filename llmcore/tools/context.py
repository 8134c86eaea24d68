"""What a tool can ask for beside the model's arguments, and how it tells the model of a failure."""

from typing import Annotated, TypeAlias, TypeVar

from attrs import field, frozen

from llmcore.values import Message, ToolCall

_Service = TypeVar("_Service")


class ServiceMarker:
    """What `Requires` adds to a type."""


Requires: TypeAlias = Annotated[_Service, ServiceMarker]
"""`db: Requires[Database]` gets the service that `llmcore.provide` holds for `Database`. The model does not see it."""


@frozen
class ToolContext:
    """Given to a parameter of this type: the `call` to answer, its `turn` (from 1), and the history so far."""

    call: ToolCall
    turn: int
    messages: tuple[Message, ...] = field(converter=tuple[Message, ...])


class ToolFailure(Exception):
    """Raise this from a tool to give the model its message as an error result. The run goes on."""
