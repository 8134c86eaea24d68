"""Patches: one provider quirk each, kept out of the lowering code and visible in the trace."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, NotRequired, TypedDict, TypeVar, Unpack

from attrs import field, frozen

from llmcore.errors import bad_argument
from llmcore.values import JSONObject, Message, Phase, Request, TurnEvent
from llmcore.values.fields import one_of

from .context import Context
from .draft import Draft
from .http import HttpRequest
from .when import When

T = TypeVar("T")
S = TypeVar("S")


class PatchArguments(TypedDict, Generic[T]):
    """The keywords of every `Patch` constructor. `T` is what the patch's phase transforms."""

    reason: str
    apply: Callable[[T, Context], T]
    when: NotRequired[When]
    order: NotRequired[int]
    opt_in: NotRequired[bool]
    parts: NotRequired[tuple[type, ...]]
    switched_on_by: NotRequired[str]


@frozen
class Patch:
    """A named change to one phase of a turn. Experimental.

    `apply(value, context)` must be pure and idempotent, let the caller's explicit intent win, and leave earlier turns
    byte-identical as the history grows, because prompt caches and signed reasoning depend on the prefix. It is
    cheapest when it returns the very value that it was given if there is nothing to do.

    A phase's patches run by `order`, then by id. `flags={id: False}` on a request turns any patch off, and
    `flags={id: True}` turns on one that is `opt_in`. A prompt patch that is only about some classes of part can name
    them in `parts`: it is then spared the histories that have none, even inside a tool result.

    A patch that mends what only the provider can find wrong gives, as `switched_on_by`, a regular expression for the
    words of its refusal. After such an error the turn is sent once more with `flags={id: True}`, if that changes it.
    """

    id: str
    phase: Phase = field(validator=one_of(Phase))
    reason: str = field(kw_only=True)
    apply: Callable[[Any, Any], Any] = field(kw_only=True, repr=False)
    when: When = field(kw_only=True, factory=When.always, repr=lambda when: repr(when.description))
    order: int = field(kw_only=True, default=0)
    opt_in: bool = field(kw_only=True, default=False)
    parts: tuple[type, ...] = field(kw_only=True, default=(), repr=False)
    switched_on_by: str | None = field(kw_only=True, default=None, repr=False)
    initial: Callable[[Context], Any] | None = field(kw_only=True, default=None, repr=False)

    def selected(self, context: Context) -> bool:
        """Whether this patch applies to the turn."""
        return bool(context.request.flags.get(self.id, not self.opt_in) and self.when.test(context))

    @staticmethod
    def request(id: str, **arguments: Unpack[PatchArguments[Request]]) -> "Patch":
        """A patch of the whole portable request."""
        return Patch(id, "request", **arguments)

    @staticmethod
    def prompt(id: str, **arguments: Unpack[PatchArguments[tuple[Message, ...]]]) -> "Patch":
        """A patch of the history."""
        return Patch(id, "prompt", **arguments)

    @staticmethod
    def tool_schema(id: str, **arguments: Unpack[PatchArguments[JSONObject]]) -> "Patch":
        """A patch of each function tool's input schema."""
        return Patch(id, "tool-schema", **arguments)

    @staticmethod
    def target(id: str, **arguments: Unpack[PatchArguments[Draft[Any]]]) -> "Patch":
        """A patch of the native draft. `Protocol.patch` makes one that is typed and limited to a protocol."""
        return Patch(id, "target", **arguments)

    @staticmethod
    def transport(id: str, **arguments: Unpack[PatchArguments[HttpRequest]]) -> "Patch":
        """A patch of the HTTP request, before its credentials."""
        return Patch(id, "transport", **arguments)

    @staticmethod
    def stream(id: str, **arguments: Unpack[PatchArguments[TurnEvent]]) -> "Patch":
        """A patch of each event."""
        return Patch(id, "stream", **arguments)

    @staticmethod
    def stream_filter(
        id: str,
        *,
        reason: str,
        initial: Callable[[Context], S],
        apply: Callable[[list[TurnEvent], S], list[TurnEvent]],
        when: When | None = None,
        order: int = 0,
    ) -> "Patch":
        """A stream patch that may hold events back, drop them or add some, and so needs a memory.

        `initial` makes its state for one response. `apply(events, state)` gets the events a few at a time, and returns
        those to pass on. It must have let go of everything by `finish`.
        """
        return Patch(id, "stream", reason=reason, initial=initial, apply=apply, when=when or When.always(), order=order)


def in_order(patches: Iterable[Patch]) -> tuple[Patch, ...]:
    """Patches as they run, each once, whatever order they were given in."""
    by_id: dict[str, Patch] = {}
    for patch in patches:
        if by_id.setdefault(patch.id, patch) != patch:
            raise bad_argument(f"patches has two different patches with the id {patch.id!r}")
    return tuple(sorted(by_id.values(), key=lambda patch: (patch.order, patch.id)))
