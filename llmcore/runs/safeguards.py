"""What a run has had and a state cannot hold. The state keeps the names, so that the run never goes on without them.

A name stands once for each function of that kind.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from llmcore.errors import bad_argument
from llmcore.keywords import refuse_unknown

from .transitions import with_sub_agents

if TYPE_CHECKING:
    from .state import RunState

_HOW_TO_PASS = {
    "around_tool": "around_tool=",
    "between_turns": "between_turns=",
    "validate": "output=Output(..., validate=)",
    "hooks.request": "hooks=Hooks(request=)",
    "hooks.body": "hooks=Hooks(body=)",
}
_NAMES = ("around_tool", "between_turns", "validate", "hooks", "model")


def names_of(state: "RunState") -> tuple[str, ...]:
    names = [_public(name) for name in state._safeguards]
    return tuple(dict.fromkeys([*names, "model"] if state._in_charge else names))


def joined(known: tuple[str, ...], more: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted((Counter(known) | Counter(more)).elements())) if more else known


def without(state: "RunState", names: Collection[str]) -> "RunState":
    """Sub-agents that are under way drop them too, since they inherit some."""
    refuse_unknown("safeguard", names, _NAMES)
    state = with_sub_agents(state, lambda _, run: without(run, names))
    kept = tuple(name for name in state._safeguards if _public(name) not in names)
    return evolve(state, safeguards=kept, in_charge="" if "model" in names else state._in_charge)


def require(needed: Sequence[str], given: Iterable[str]) -> None:
    """Refuse to go on with less than the run has had."""
    for name in Counter(needed) - Counter(given):
        problem = f"this run had {_HOW_TO_PASS.get(name, name)}, which a state cannot hold, and one is now missing"
        advice = f"pass it again, or drop it on purpose with state.without({_public(name)!r})"
        raise bad_argument(f"{problem}; {advice}")


def _public(name: str) -> str:
    return name.partition(".")[0]
