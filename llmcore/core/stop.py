"""Conditions that end a run before the model is done."""

import builtins
import inspect
from collections.abc import Callable
from decimal import Decimal
from typing import TypeAlias

from attrs import frozen

from llmcore.errors import HookError, InvalidRequestError
from llmcore.values import Progress, StopReason
from llmcore.values.fields import is_number

DEFAULT_TURN_CAP = 20

StopCondition: TypeAlias = Callable[[Progress], bool]


@frozen
class StopWhen:
    """Conditions for `stop_when=`, which also takes any function of the `Progress`.

    The condition is asked after a turn's tools have finished, and only if the run would go on. A cap of 20 turns stays
    unless the condition holds a `turn_count` of its own.
    """

    _test: StopCondition
    _turn_counts: tuple[int, ...] = ()
    _needs_prices: bool = False

    def __call__(self, progress: Progress) -> bool:
        verdict: object = self._test(progress)
        if inspect.iscoroutine(verdict):  # It would count as true.
            verdict.close()
            raise TypeError("a stop condition must be sync")
        return bool(verdict)

    @staticmethod
    def turn_count(turns: int) -> "StopWhen":
        """After this many turns. The run then succeeds, with the stop reason `max-turns`."""
        _require(type(turns) is int and turns > 0, f"turn_count takes a positive integer, not {turns!r}")
        return StopWhen(lambda progress: len(progress.turns) >= turns, (turns,))

    @staticmethod
    def has_tool_call(*names: str) -> "StopWhen":
        """Once the model has called a tool with one of these names, whatever came of the call."""
        _require(bool(names) and all(isinstance(name, str) for name in names), "has_tool_call takes tool names")
        return StopWhen(lambda progress: any(done.call.name in names for done in progress.tool_executions))

    @staticmethod
    def tokens(total: int) -> "StopWhen":
        """Once the run has used this many tokens, input and output together."""
        _require(type(total) is int and total > 0, f"tokens takes a positive integer, not {total!r}")
        return StopWhen(lambda progress: (progress.usage.total_tokens or 0) >= total)

    @staticmethod
    def cost(amount: Decimal | float) -> "StopWhen":
        """Once the run has cost this many US dollars, or its cost cannot be known because usage was not reported.

        A model without prices is refused before anything is sent.
        """
        limit = Decimal(str(amount)) if is_number(amount) or isinstance(amount, Decimal) else Decimal(0)
        _require(limit.is_finite() and limit > 0, f"cost takes a positive amount, not {amount!r}")
        return StopWhen(lambda progress: (cost := progress.cost) is None or cost.total >= limit, needs_prices=True)

    @staticmethod
    def any(*conditions: StopCondition) -> "StopWhen":
        """When at least one of the conditions holds."""
        return _combined(builtins.any, conditions)

    @staticmethod
    def all(*conditions: StopCondition) -> "StopWhen":
        """When all of the conditions hold."""
        return _combined(builtins.all, conditions)

    @staticmethod
    def not_(condition: StopCondition) -> "StopWhen":
        """When the condition does not hold. A `turn_count` in it limits nothing, so the cap stays."""
        inner = as_stop_when(condition)
        return StopWhen(lambda progress: not inner(progress), needs_prices=inner._needs_prices)


def _require(valid: bool, complaint: str) -> None:
    if not valid:
        raise InvalidRequestError(f"stop_when: {complaint}", stage="options")


def as_stop_when(condition: StopCondition) -> StopWhen:
    plain = callable(condition) and not inspect.iscoroutinefunction(condition)
    _require(plain, f"a condition is a StopWhen or a sync function of the Progress, not {condition!r:.80}")
    return condition if isinstance(condition, StopWhen) else StopWhen(condition)


def _combined(quantifier: Callable[..., bool], conditions: tuple[StopCondition, ...]) -> StopWhen:
    _require(bool(conditions), "any and all take at least one condition")
    members = [as_stop_when(condition) for condition in conditions]
    return StopWhen(
        lambda progress: quantifier(member(progress) for member in members),
        tuple(turns for member in members for turns in member._turn_counts),
        any(member._needs_prices for member in members),
    )


NEVER = StopWhen(lambda _: False)


def needs_prices(condition: StopWhen) -> bool:
    return condition._needs_prices


def stop_reason(condition: StopWhen, progress: Progress) -> StopReason | None:
    """Why the run stops here, or `None` if it goes on."""
    try:
        holds = condition(progress)
    except Exception as error:
        raise HookError(f"stop_when raised {error!r}", stage="hook") from error
    turns = len(progress.turns)
    if holds:
        return "max-turns" if turns in condition._turn_counts else "stop-condition"
    return "max-turns" if turns >= DEFAULT_TURN_CAP and not condition._turn_counts else None
