"""Conditions that end a run before the model is done."""

import builtins
import inspect
import math
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias, assert_never

import attrs
from attrs import field, frozen

from llmcore.errors import bad_argument
from llmcore.values import Progress, Spend
from llmcore.values.fields import is_number
from llmcore.values.usage import EXACT, Tally, tally_of

StopCondition: TypeAlias = Callable[[Progress], bool]
Kind: TypeAlias = Literal["turn_count", "has_tool_call", "tokens", "cost", "any", "all", "not_", "function"]


class Facts(NamedTuple):
    """What the conditions read. Those that take work to find are functions."""

    turns: int
    spent: Callable[[], Tally]
    called: Callable[[], Collection[str]]
    progress: Callable[[], Progress]
    calls_count: bool = True  # Whether a `has_tool_call` can stop the run.


@frozen
class Allowance:
    """What may still be spent. `None` is no limit."""

    tokens: int | None = None
    dollars: Decimal | None = None

    @property
    def is_used_up(self) -> bool:
        return any(left is not None and left <= 0 for left in (self.tokens, self.dollars))

    def less(self, spent: Tally) -> "Allowance":
        tokens, dollars = self.tokens, self.dollars
        if tokens is not None:
            tokens -= spent.tokens
        if dollars is not None:  # A cost that cannot be known may be any.
            dollars = Decimal(0) if spent.dollars is None else EXACT.subtract(dollars, spent.dollars)
        return Allowance(tokens, dollars)

    def divided_by(self, count: int) -> "Allowance":
        """Tokens are rounded up, so that a share is used up only if the whole is."""
        if self is UNLIMITED:
            return self
        tokens = None if self.tokens is None else math.ceil(self.tokens / count)
        dollars = None if self.dollars is None else EXACT.divide(self.dollars, count)
        return Allowance(tokens, dollars)

    def within(self, other: "Allowance") -> "Allowance":
        if self is UNLIMITED:
            return other
        tokens = [each for each in (self.tokens, other.tokens) if each is not None]
        dollars = [each for each in (self.dollars, other.dollars) if each is not None]
        return Allowance(min(tokens, default=None), min(dollars, default=None))


UNLIMITED = Allowance()


@frozen(repr=False)
class StopWhen:
    """Conditions for `stop_when=`, which also takes any function of the `Progress`.

    The condition is asked after a turn's tools have finished, and only if the run would go on. A cap of 20 turns for
    each message from the user stays unless the condition holds a `turn_count` of its own. The built-in conditions are
    data: they compare, pickle and store. A function of yours is not stored, so a stored run asks for it again.

    Make one with the methods below. Its fields are `kind`, the name of the method, and that method's arguments.
    """

    kind: Kind
    limit: Decimal | None = None
    names: tuple[str, ...] = ()
    conditions: "tuple[StopWhen, ...]" = ()
    _function: StopCondition | None = field(default=None)

    def __attrs_post_init__(self) -> None:
        counts = self.kind in ("turn_count", "tokens", "cost")
        if counts != (self.limit is not None) or (self.kind in ("any", "all", "not_")) != bool(self.conditions):
            raise ValueError(f"the arguments do not fit a {self.kind} condition")

    def __call__(self, progress: Progress) -> bool:
        def spent() -> Tally:
            made = [*(turn._spend for turn in progress.turns), progress.extra]
            return tally_of(made if any(made) else [Spend(progress.usage)])

        def called() -> set[str]:
            return {done.call.name for done in progress.tool_executions}

        return holds(self, Facts(len(progress.turns), spent, called, lambda: progress))

    def __repr__(self) -> str:
        if self.kind == "function":
            return repr(self._function) if self._function else "<a function that was not stored>"
        arguments = [*map(repr, self.names + self.conditions), *([] if self.limit is None else [str(self.limit)])]
        return f"StopWhen.{self.kind}({', '.join(arguments)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A result carries its state, and must pickle even if the run was given a lambda.
        return StopWhen, (self.kind, self.limit, self.names, self.conditions)

    @staticmethod
    def turn_count(turns: int) -> "StopWhen":
        """After this many turns. The run then succeeds, with the stop reason `max-turns`."""
        _require(type(turns) is int and turns > 0, f"turn_count takes a positive integer, not {turns!r}")
        return StopWhen("turn_count", Decimal(turns))

    @staticmethod
    def has_tool_call(*names: str) -> "StopWhen":
        """Once the model has called a tool with one of these names, whatever came of the call."""
        _require(bool(names) and all(isinstance(name, str) for name in names), "has_tool_call takes tool names")
        return StopWhen("has_tool_call", names=names)

    @staticmethod
    def tokens(total: int) -> "StopWhen":
        """Once `total_usage` has this many input and output tokens. It binds sub-agents and calls inside tools too.

        A turn for which the host reports no usage counts with an estimate.
        """
        _require(type(total) is int and total > 0, f"tokens takes a positive integer, not {total!r}")
        return StopWhen("tokens", Decimal(total))

    @staticmethod
    def cost(amount: Decimal | float) -> "StopWhen":
        """Once `total_cost` is this many US dollars, or cannot be known. It binds and estimates as `tokens` does.

        A model without prices is refused before anything is sent, unless its host states its bill.
        """
        limit = Decimal(str(amount)) if is_number(amount) or isinstance(amount, Decimal) else Decimal(0)
        _require(limit.is_finite() and limit > 0, f"cost takes a positive amount, not {amount!r}")
        return StopWhen("cost", limit)

    @staticmethod
    def any(*conditions: StopCondition) -> "StopWhen":
        """When at least one of the conditions holds."""
        return _combined("any", conditions)

    @staticmethod
    def all(*conditions: StopCondition) -> "StopWhen":
        """When all of the conditions hold."""
        return _combined("all", conditions)

    @staticmethod
    def not_(condition: StopCondition) -> "StopWhen":
        """When the condition does not hold. A `turn_count` in it limits nothing, so the cap stays."""
        return _combined("not_", (condition,))


attrs.resolve_types(StopWhen)


def _require(valid: bool, complaint: str) -> None:
    if not valid:
        raise bad_argument(f"stop_when: {complaint}")


def _combined(kind: Kind, conditions: tuple[StopCondition, ...]) -> StopWhen:
    _require(bool(conditions), "any and all take at least one condition")
    return StopWhen(kind, conditions=tuple(map(as_stop_when, conditions)))


def as_stop_when(condition: StopCondition) -> StopWhen:
    _require(not isinstance(condition, list | tuple), "combine several conditions with StopWhen.any(a, b)")
    plain = callable(condition) and not inspect.iscoroutinefunction(condition)
    _require(plain, f"a condition is a StopWhen or a sync function of the Progress, not {condition!r:.80}")
    return condition if isinstance(condition, StopWhen) else StopWhen("function", function=condition)


def holds(condition: StopWhen, facts: Facts) -> bool:
    limit = condition.limit or 0
    match condition.kind:
        case "turn_count":
            return facts.turns >= limit
        case "has_tool_call":
            return facts.calls_count and not set(condition.names).isdisjoint(facts.called())
        case "tokens":
            return facts.spent().tokens >= limit
        case "cost":
            return (dollars := facts.spent().dollars) is None or dollars >= limit
        case "any" | "all":
            verdicts = (holds(each, facts) for each in condition.conditions)
            return (builtins.any if condition.kind == "any" else builtins.all)(verdicts)
        case "not_":
            return not holds(condition.conditions[0], facts._replace(calls_count=True))
        case "function":
            require_functions(condition)
            verdict: object = condition._function and condition._function(facts.progress())
            if inspect.iscoroutine(verdict):  # It would count as true.
                verdict.close()
                raise TypeError("a stop condition must be sync")
            return bool(verdict)
        case _:
            assert_never(condition.kind)


def turn_counts(condition: StopWhen | None, through: Collection[Kind]) -> list[int]:
    """The turn counts that are in the condition itself, or inside these kinds of combination."""
    return [int(each.limit or 0) for each in _members(condition, through) if each.kind == "turn_count"]


def ceilings(condition: StopWhen | None) -> Allowance:
    """The limits of tokens and cost that stop the run whatever else holds."""
    found = UNLIMITED
    for each in _members(condition, ["any"]):
        if each.kind == "tokens":
            found = found.within(Allowance(tokens=int(each.limit or 0)))
        elif each.kind == "cost":
            found = found.within(Allowance(dollars=each.limit))
    return found


def needs_prices(condition: StopWhen | None) -> bool:
    return condition is not None and any(each.kind == "cost" for each in _members(condition))


def lacks_a_function(condition: StopWhen | None) -> bool:
    return condition is not None and any(
        each.kind == "function" and each._function is None for each in _members(condition)
    )


def count_functions(condition: StopWhen | None) -> int:
    return sum(each.kind == "function" for each in _members(condition))


def with_functions_of(given: StopWhen, stored: StopWhen) -> StopWhen:
    """The stored condition with the given one's functions in place of its own, if there are enough. Its limits stay."""
    functions = [each for each in _members(given) if each.kind == "function"]
    surplus = len(functions) - count_functions(stored)
    if surplus < 0:
        return stored
    replacements = iter(functions[surplus:])

    def filled(condition: StopWhen) -> StopWhen:
        if condition.kind == "function":
            return next(replacements)
        return attrs.evolve(condition, conditions=tuple(map(filled, condition.conditions)))

    return StopWhen.any(filled(stored), given) if surplus else filled(stored)


def require_functions(condition: StopWhen | None) -> None:
    """Refuse to go on without a limit that was lost in storage."""
    if lacks_a_function(condition):
        advice = "pass stop_when again, beside resume= or to state.replace"
        raise bad_argument(f"stop_when held a function, which is not stored; {advice}")


def _members(condition: StopWhen | None, through: Collection[Kind] = ("any", "all", "not_")) -> Iterator[StopWhen]:
    if condition:
        yield condition
        for member in condition.conditions if condition.kind in through else ():
            yield from _members(member, through)
