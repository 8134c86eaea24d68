"""One attempt's part of all the budgets around it.

Four rules keep it free of deadlock:

- It takes from all its budgets at once, and holds nothing while it waits for one.
- While it waits at the gate or the limiter, its part is only promised, and is confirmed before it is sent.
- A call inside another attempt, as from a hook, goes before the line and may take what is only promised.
- Such a call waits only for attempts that can end without it. When there is none, it makes do with what is free.
"""

import bisect
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter

import trio

from llmcore.errors import BudgetExceededError
from llmcore.preparing.capability_check import unpriced
from llmcore.provider import Model
from llmcore.values import Spend, Usage

from .budget import Budget
from .quote import Amount, Quote

_lock = threading.Lock()  # One for all budgets, which the facades' thread and any `trio.run` may share.
_arrivals = itertools.count()
_around: ContextVar[tuple["Reservation", ...]] = ContextVar("llmcore.reservations", default=())


def require_prices(budgets: tuple[Budget, ...], model: Model) -> None:
    """A host's own bill will not do, since it comes too late to reserve by."""
    if not model.capabilities.prices and any(budget.dollars is not None for budget in budgets):
        raise unpriced(model, "the budget is in dollars")


class Reservation:
    """While it is `held`, `take` it, send the request with its `max_tokens`, and `settle`."""

    def __init__(self, budgets: tuple[Budget, ...], quote: Quote, *, in_attempt: bool) -> None:
        self.quote = quote
        self.output_tokens = 0
        self.amount = Amount()
        self._budgets = budgets
        self._number = next(_arrivals)
        self._outer = _around.get()
        self._is_nested = in_attempt or bool(self._outer)
        self._line: list[Reservation] = []
        self._alarm: tuple[trio.lowlevel.TrioToken, trio.Event] | None = None
        self._asleep_inside: set[Reservation] = set()

    @property
    def max_tokens(self) -> int | None:
        """The limit that the request must be given, unless its own or the model's will do."""
        if self.output_tokens >= self.quote.output_limit:
            return None
        return int(min(self.output_tokens, self.quote.context_room))

    @contextmanager
    def held(self) -> Iterator[None]:
        token = _around.set((*self._outer, self))
        try:
            yield
        finally:
            _around.reset(token)
            with _lock:
                self._leave_line()
                self._wake()
                self._give_back()

    def take_nowait(self) -> bool:
        """Raises `BudgetExceededError` if the request does not fit, with nobody left to wait for."""
        with _lock:
            return self._try_to_take() is None

    async def take(self) -> None:
        while True:
            with _lock:
                if (budget := self._try_to_take()) is None:
                    return
                woken = self._sleep_at(budget)
            await woken.wait()

    def loosen(self) -> None:
        """Let nested calls have this part, whose attempt may come to wait for theirs."""
        with _lock:
            for budget in self._budgets:
                budget._claims.firm.discard(self)
                _wake_next(budget)

    def confirm(self) -> bool:
        """After `loosen`: whether the part is still there."""
        with _lock:
            self._give_back()
            if fits := all(self._fits(budget, budget._claims.firm.total) for budget in self._budgets):
                self._hold()
            return fits

    def settle(self, spend: Spend) -> None:
        with _lock:
            for budget in self._budgets:
                budget._charge(spend)
            self._give_back()

    def _try_to_take(self) -> Budget | None:
        """Returns the budget to wait at, unless the part was taken."""
        affordable = (budget._output_beside(self._out_of_reach(budget), self.quote) for budget in self._budgets)
        self.output_tokens = int(max(min(self.quote.most_output, *affordable), self.quote.least_output))
        for budget in self._budgets:
            claims = budget._claims
            if self._is_behind_others(budget):
                return budget
            if self._fits(budget, claims.firm.total if self._is_nested else claims.all.total):
                continue
            if self._can_wait_for_somebody(budget):
                return budget
            raise self._refusal(budget)
        self.amount = Amount.of(self.quote.priced(Usage(self.quote.input_tokens, self.output_tokens)))
        self._hold()
        self._leave_line()
        return None

    def _out_of_reach(self, budget: Budget) -> Amount:
        """What others hold, and will not give back however long this call waits."""
        firm = budget._claims.firm
        if not self._is_nested:
            return Amount()
        if not self._can_wait_for_somebody(budget):
            return firm.total
        return sum((outer.amount for outer in self._outer if outer in firm.holders), Amount())

    def _can_wait_for_somebody(self, budget: Budget) -> bool:
        if not self._is_nested:
            return bool(budget._claims.all.holders)
        return any(not (other._asleep_inside or other in self._outer) for other in budget._claims.firm.holders)

    def _is_behind_others(self, budget: Budget) -> bool:
        if self._is_nested:
            return False
        return bool(budget._claims.nested) or any(first._number < self._number for first in budget._claims.line[:1])

    def _fits(self, budget: Budget, reserved: Amount) -> bool:
        return budget._output_beside(reserved, self.quote) >= self.output_tokens

    def _refusal(self, budget: Budget) -> BudgetExceededError:
        needed = f"up to {self.quote.input_tokens:,} input and {self.output_tokens:,} output tokens"
        advice = "raise the budget, or lower max_tokens"
        if budget._claims.firm.holders:
            advice = "the rest is reserved by requests that wait for their hooks, so give those a lower max_tokens"
        return BudgetExceededError(f"{budget!r} has no room for a request of {needed}; {advice}", stage="send")

    def _hold(self) -> None:
        for budget in self._budgets:
            budget._claims.all.add(self)
            budget._claims.firm.add(self)

    def _give_back(self) -> None:
        for budget in self._budgets:
            budget._claims.all.discard(self)
            budget._claims.firm.discard(self)
            _wake_next(budget)

    def _sleep_at(self, budget: Budget) -> trio.Event:
        line = budget._claims.nested if self._is_nested else budget._claims.line
        if line is not self._line:
            self._leave_line()
            bisect.insort(line, self, key=attrgetter("_number"))
            self._line = line
        self._alarm = trio.lowlevel.current_trio_token(), trio.Event()
        for outer in self._outer:
            outer._asleep_inside.add(self)
        return self._alarm[1]

    def _leave_line(self) -> None:
        if self._line:
            self._line.remove(self)
            self._line = []
            for budget in self._budgets:
                _wake_next(budget)

    def _wake(self) -> None:
        if self._alarm:
            (run, woken), self._alarm = self._alarm, None
            run.run_sync_soon(woken.set)
            for outer in self._outer:
                outer._asleep_inside.remove(self)


def _wake_next(budget: Budget) -> None:
    for waiting in budget._claims.nested or budget._claims.line[:1]:
        waiting._wake()
