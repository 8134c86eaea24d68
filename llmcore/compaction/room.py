"""How much room a history has. Every size is in estimated tokens, which err high."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from attrs import evolve, frozen

from llmcore.errors import ContextOverflowError
from llmcore.preparing.estimate import estimate_tokens
from llmcore.runs import RunState
from llmcore.values import Media, Message, Request

History: TypeAlias = Sequence[Message]

_EMPTY_REQUEST = estimate_tokens(Request())
_BYTES_PER_TOKEN = 3  # As base64, they take as much of a request as a token of text does.


@frozen
class Room:
    """The window, and the part of it that no change of history frees.

    Attributes:
        stated: The model's window, stretched by as much as the estimate was seen to err.
        fixed: The size of the system text, the tools and the output schema.
        refused: The size of the request that has just overflowed. It disproves any larger window.
        counts_bytes: Whether that was refused for its bytes, so that media weighs far more than its tokens.
    """

    stated: float
    fixed: int
    refused: float = math.inf
    counts_bytes: bool = False

    @property
    def window(self) -> float:
        return min(self.stated, self.refused)

    @property
    def free(self) -> float:
        return self.window - self.fixed

    @property
    def overflowed(self) -> bool:
        return self.refused < math.inf

    def size(self, messages: History) -> int:
        """What these messages take of it."""
        if self.counts_bytes:
            return tokens_in(messages) + _attached_bytes(messages) // _BYTES_PER_TOKEN
        return tokens_in(messages)

    def may_be_filled_by_fixed_part(self, has_answered: bool) -> bool:
        """Whether even the shortest history might be refused."""
        return self.fixed >= self.stated or (not has_answered and self.fixed > 0.9 * self.refused)


def measure_room(
    request: Request, window: float, reported: int | None, overflow: ContextOverflowError | None = None
) -> Room:
    """The room for this request's history, in a `window` of real tokens. `reported` is its real size, if known."""
    fixed = estimate_tokens(evolve(request, messages=()))
    counts_bytes = overflow is not None and overflow.status == 413
    room = Room(window, fixed, counts_bytes=counts_bytes)
    size = fixed + room.size(request.messages)
    if counts_bytes:
        room = evolve(room, stated=math.inf)
    elif reported and reported < 1.25 * size:  # A count well above the estimate is of a history since shortened.
        room = evolve(room, stated=window * size / reported)
    return evolve(room, refused=size) if overflow else room


def reported_size(state: RunState[Any]) -> int | None:
    """The provider's count for the last turn, with an estimate of what has been added since."""
    turns, messages = state.turns, state.messages
    if not turns or not (counted := turns[-1].usage.input_tokens):
        return None
    for at in reversed(range(len(messages))):
        if messages[at] == turns[-1].message:
            return counted + tokens_in(messages[at:])
    return None


def tokens_in(messages: History) -> int:
    return estimate_tokens(Request(messages=messages)) - _EMPTY_REQUEST


def what_fills(request: Request, window: float) -> str:
    """The request's parts in words, the largest first."""
    newest = request.messages[-1:]
    sizes = {
        "the system text": estimate_tokens(Request(system=request.system)) - _EMPTY_REQUEST,
        "the tools": estimate_tokens(Request(tools=request.tools)) - _EMPTY_REQUEST,
        "the output schema": estimate_tokens(Request(output=request.output)) - _EMPTY_REQUEST,
        "the newest message": tokens_in(newest),
        "the earlier messages": tokens_in(request.messages[:-1]),
        "max_tokens": request.max_tokens or 0,
    }
    parts = [f"{name} {sizes[name]:,}" for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name]]
    words = f"Its estimated tokens are: {', '.join(parts)}."
    if attached := _attached_bytes(newest):
        words += f" The newest message has {attached:,} bytes of attachments."
    if window < math.inf:
        words += f" The stated window is {window:,} tokens."
    return words


def _attached_bytes(messages: History) -> int:
    sent = [part for message in messages for part in message.content if isinstance(part, Media)]
    returned = [media for message in messages for result in message.tool_results for media in result.media]
    return sum(len(media.data or b"") for media in sent + returned)
