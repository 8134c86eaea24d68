"""A ceiling on what calls may spend."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from llmcore.errors import bad_argument
from llmcore.values import Cost, Spend, Usage
from llmcore.values.fields import is_number
from llmcore.values.usage import sum_spends

from .quote import Amount, Quote

if TYPE_CHECKING:
    from .reservation import Reservation

_NOTHING = Spend(Usage(0, 0), Cost(total=Decimal(0), basis="billed"))


class Budget:
    """The most that the calls inside `provide(budget=...)` may spend together, from any task or thread.

    Each request first reserves the most that it can cost, and is charged what it did cost when it ends. One that was
    cancelled or cut off before the provider said so is charged all that it reserved. A request that does not fit waits
    for those in flight, and raises `BudgetExceededError` if it still does not.

    Args:
        dollars: US dollars. A model without prices is then refused before anything is sent.
        tokens: Input and output tokens together, cached ones included.
        spent: What counts as spent already, such as the stored `spent` of a job that was stopped.

    Raises:
        InvalidRequestError: There is no limit, or an argument has a wrong value.
    """

    def __init__(
        self, *, dollars: Decimal | float | None = None, tokens: int | None = None, spent: Spend | None = None
    ) -> None:
        _require(dollars is not None or tokens is not None, "Budget takes dollars, tokens or both")
        _require(dollars is None or _is_money(dollars), f"dollars must be a number of 0 or more, not {dollars!r:.80}")
        is_count = type(tokens) is int and tokens >= 0
        _require(tokens is None or is_count, f"tokens must be an integer of 0 or more, not {tokens!r:.80}")
        _require(isinstance(spent, Spend | None), f"spent must be a Spend(usage, cost), not {spent!r:.80}")
        spent = spent or _NOTHING
        _require(dollars is None or spent.cost is not None, "spent has no cost to count against dollars")
        _require(tokens is None or spent.usage.total_tokens is not None, "spent has no tokens to count against tokens")
        self._dollars = None if dollars is None else Decimal(str(dollars))
        self._tokens = tokens
        self._spent = spent
        self._claims = Claims()

    @property
    def dollars(self) -> Decimal | None:
        """The limit in US dollars, if there is one."""
        return self._dollars

    @property
    def tokens(self) -> int | None:
        """The limit in tokens, if there is one."""
        return self._tokens

    @property
    def spent(self) -> Spend:
        """What the requests that have ended were charged. `llmcore.schema` can store it."""
        return self._spent

    def __repr__(self) -> str:
        spent, limits = self._spent, []
        if self._dollars is not None and spent.cost:
            limits.append(f"${spent.cost.total:f} of ${self._dollars:f}")
        if self._tokens is not None:
            limits.append(f"{spent.usage.total_tokens:,} of {self._tokens:,} tokens")
        return f"<Budget: {' and '.join(limits)} spent>"

    def _output_beside(self, reserved: Amount, quote: Quote) -> float:
        """How many output tokens this request can pay for, after its input, out of what is not spent or `reserved`."""
        taken, most = Amount.of(self._spent) + reserved, math.inf
        if self._tokens is not None:
            most = quote.output_for_tokens(self._tokens - taken.tokens)
        if self._dollars is not None:
            most = min(most, quote.output_for_dollars(Fraction(self._dollars) - taken.dollars))
        return most

    def _charge(self, spend: Spend) -> None:
        self._spent = sum_spends([self._spent, spend]) or spend


class Holdings:
    """Some reservations, and their sum."""

    def __init__(self) -> None:
        self.holders: set[Reservation] = set()
        self.total = Amount()

    def add(self, holder: "Reservation") -> None:
        self.holders.add(holder)
        self.total += holder.amount

    def discard(self, holder: "Reservation") -> None:
        if holder in self.holders:
            self.holders.remove(holder)
            self.total -= holder.amount


class Claims:
    """Who has a part of one budget, and who waits for one. The rules are in `reservation.py`."""

    def __init__(self) -> None:
        self.all = Holdings()
        self.firm = Holdings()
        """Without those that wait at a gate or a limiter."""
        self.line: list[Reservation] = []
        self.nested: list[Reservation] = []
        """Those that wait inside another attempt, and so go before the `line`."""


def _is_money(value: Decimal | float) -> bool:
    return (is_number(value) or isinstance(value, Decimal)) and Decimal(value).is_finite() and value >= 0


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise bad_argument(problem)
