"""What models, requests and runs share in taking keyword arguments."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypedDict, TypeVar

from llmcore.errors import bad_argument
from llmcore.values import Cache, Effort, HttpOverlay, JSONObject, Reasoning, Text, ToolChoice

T = TypeVar("T")


class BehaviourOptions(TypedDict, total=False):
    """The fields of a `Request` that say how to answer, rather than what."""

    system: str | Text | Sequence[str | Text] | None
    """The instruction that comes before the conversation. `Message.system` changes it later in a history."""
    tool_choice: Literal["auto", "none", "required"] | ToolChoice | None
    """Whether the model may, must not or must call a tool. In a run, a forced call is for the first turn only."""
    max_tokens: int | None
    """The most tokens that the model may write in one turn."""
    temperature: float | None
    """How random the answer is, from 0 up. Like the other tuning, it is dropped or clamped if the model rejects it."""
    top_p: float | None
    """Sample only from the likeliest tokens whose probabilities add up to this, from 0 to 1."""
    top_k: int | None
    """Sample only from this many of the likeliest tokens."""
    stop: str | Sequence[str] | None
    """Text at which the model stops writing."""
    seed: int | None
    """Asks for repeatable sampling. Providers do not guarantee it."""
    frequency_penalty: float | None
    """From -2 to 2. Above 0, a token gets less likely each time that it appears."""
    presence_penalty: float | None
    """From -2 to 2. Above 0, a token gets less likely once it has appeared."""
    reasoning: Effort | Reasoning | None
    """How hard the model should think. Each model gets the nearest setting that it takes."""
    cache: Literal["auto", "none"] | Cache | None
    """Prompt caching. The default, `"auto"`, marks what to cache where the provider needs to be told."""
    http: HttpOverlay | None
    """Raw changes to the HTTP request's headers, query and body."""
    metadata: JSONObject | None
    """Your own labels. They are stored with the request, and never sent."""
    small: bool | None
    """Marks a minor job, such as a title. The model then reasons as little as it can, unless `reasoning` is set."""
    flags: Mapping[str, bool] | None
    """Turns patches, which are llmcore's fixes for providers' quirks, on or off by id."""
    native: Mapping[str, JSONObject] | None
    """Providers' own options by provider id: what `provider=` takes, but stored with the request."""


def refuse_unknown(kind: str, given: Iterable[object], known: Collection[str]) -> None:
    """Raise `InvalidRequestError` for the first name that is not known, with the likeliest one that is."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1)
            advice = (
                f"did you mean {close[0]!r}?" if close else f"the choices are: {', '.join(sorted(known)) or 'none'}"
            )
            raise bad_argument(f"unknown {kind} {name!r}; {advice}")


def sequence_of(kind: type[T], name: str, given: T | Iterable[T] | None) -> tuple[T, ...]:
    """An option that takes one or several of a kind, as a tuple."""
    if given is None:
        return ()
    items = tuple(given) if isinstance(given, Iterable) else (given,)
    for item in items:
        if not isinstance(item, kind):
            raise bad_argument(f"{name} takes {kind.__name__} values, not {item!r:.80}")
    return items
