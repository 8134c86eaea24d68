"""What one attempt needs before it is sent: its turn at the gate, a slot of the request limiter, and its budgets."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

import trio

from llmcore.environment import Environment, once_per_run
from llmcore.errors import RateLimitError
from llmcore.limits.gate_rules import QueuedTurn
from llmcore.limits.pace import MINUTE, Ticket
from llmcore.limits.retry import Retry
from llmcore.preparing.estimate import estimate_turn
from llmcore.reading.reader import ResponseReader
from llmcore.values import Usage

from .gate import Gate, gate_for

if TYPE_CHECKING:
    from .bill import Bill

DEFAULT_REQUEST_LIMIT = 512
_LIKELY_OUTPUT = 1024  # Some hosts count `max_tokens` and some what is written, which is seldom more.

# Hooks and key functions run inside an attempt. Their own calls share its slot, or they could wait for it for ever.
_around: ContextVar[tuple["Admission", ...]] = ContextVar("llmcore.admissions", default=())


@once_per_run
def _default_limiter() -> trio.CapacityLimiter:
    return trio.CapacityLimiter(DEFAULT_REQUEST_LIMIT)


def is_in_attempt() -> bool:
    return bool(_around.get())


class ReservationLostError(Exception):
    """What an attempt was promised went to others while it queued. It must `take` another part."""


class Admission:
    """Enter, and then send the request while it is `held`. It has a `bill` if there are budgets."""

    def __init__(
        self, reader: ResponseReader, queued: QueuedTurn | None, environment: Environment, bill: "Bill | None"
    ) -> None:
        self.bill = bill
        self._reader = reader
        outbound, limit = reader.outbound, environment.request_limit
        self._limiter = limit.limiter() if limit else _default_limiter()
        self._has_slot = False
        self._ticket: Ticket | None = None
        self._answered = False
        # A request that is no turn, such as a count of tokens, is under some other limit. It gets a gate of its own.
        self._queued = queued or QueuedTurn()
        transport = outbound.model.provider.transport or environment.transport
        self._gate = gate_for(outbound, transport) if queued else Gate(None)
        self._gate.state.arrive(self._queued)

    def enter_nowait(self) -> bool:
        gate, queued, now = self._gate, self._queued, trio.current_time()
        if not self._is_clear():
            self._estimate()
            if gate.lanes or gate.state.opens_at(queued, now) > now:
                return False
        if not self._take_slot_nowait():
            return False
        self._ticket = gate.state.send(queued, now, held_back=False)
        return True

    async def enter(self, patience: float) -> None:
        """Wait in line. Raises `RateLimitError` once it is plain that the gate will take more than `patience`."""
        if self.bill:
            self.bill.reservation.loosen()
        if not await self._pass_open_gate():
            await self._pass_in_line(trio.current_time() + patience)
        if self.bill and not self.bill.reservation.confirm():
            self.release()
            raise ReservationLostError
        self._ticket = self._gate.state.send(self._queued, trio.current_time(), held_back=True)

    @contextmanager
    def held(self, retry: Retry) -> Iterator[None]:
        """Tell the gate and the budgets what came of the request, and give the slot back."""
        assert self._ticket is not None
        state, token = self._gate.state, _around.set((*_around.get(), self))
        try:
            yield
        except BaseException as error:
            if self.bill:
                self.bill.broke_off(error)
            # One that cannot be retried is this request's own fault.
            if isinstance(error, RateLimitError) and error.retryable and not self._answered:
                # A wait that fails this call at once is not one to put the others through.
                wait = error.retry_after if (error.retry_after or 0) <= max(retry.max_server_delay, MINUTE) else None
                state.refused(self._queued, self._ticket, self._reader.headers, wait, trio.current_time())
            raise
        finally:
            _around.reset(token)
            state.dropped(self._ticket)
            self._gate.wake()
            self.release()

    def served(self, headers: Mapping[str, str]) -> None:
        assert self._ticket is not None
        self._answered = True
        self._gate.state.served(self._ticket, headers, trio.current_time())
        self._gate.wake()

    def used(self, usage: Usage) -> None:
        if self._queued.limit and self._ticket and usage.total_tokens:
            self._gate.state.used(self._ticket, usage.total_tokens)
            self._gate.wake()

    def release(self) -> None:
        """Give the slot back, if that has not been done."""
        if self._has_slot:
            self._has_slot = False
            self._limiter.release_on_behalf_of(self)

    async def _pass_open_gate(self) -> bool:
        """Only the limiter is in the way, unless the gate closes during the wait for that."""
        if not self._is_clear():
            return False
        await self._take_slot()
        if self._is_clear():
            return True
        self.release()
        self._gate.state.arrive(self._queued)
        self._estimate()
        return False

    async def _pass_in_line(self, give_up_at: float) -> None:
        gate, queued = self._gate, self._queued
        lane = self if self._shares_slot() else self._limiter  # The slot that it shares needs no waiting for.
        with gate.in_line(queued, lane):
            while True:
                await self._wait_until_due(give_up_at)
                if self._take_slot_nowait():
                    return
                with gate.stalling(lane):
                    await self._take_slot()
                if gate.due_at(queued) <= trio.current_time():
                    return
                self.release()

    async def _wait_until_due(self, give_up_at: float) -> None:
        gate, queued = self._gate, self._queued
        while (due_at := gate.due_at(queued)) > (now := trio.current_time()):
            time_left = max(give_up_at - now, 0)
            if time_left < math.inf and (wait := gate.likely_wait(queued)) > time_left:
                queued.gave_up = True
                problem = f"the calls that wait for this model's rate limit would take {wait:.0f} s more"
                raise RateLimitError(problem, stage="send", retry_after=wait)
            # With no time left, only the limiter is in the way, and a fallback would wait for that as well.
            await gate.nap(queued, until=min(due_at, now + (time_left or MINUTE)))

    def _is_clear(self) -> bool:
        return not (self._gate.lanes or self._queued.limit) and self._gate.state.is_open(trio.current_time())

    def _estimate(self) -> None:
        if not self._queued.tokens:
            context = self._reader.outbound.context
            self._queued.tokens = estimate_turn(context) + min(context.request.max_tokens or 0, _LIKELY_OUTPUT)

    def _shares_slot(self) -> bool:
        return any(outer._has_slot and outer._limiter is self._limiter for outer in _around.get())

    def _take_slot_nowait(self) -> bool:
        if self._shares_slot():
            return True
        with suppress(trio.WouldBlock):
            self._limiter.acquire_on_behalf_of_nowait(self)
            self._has_slot = True
        return self._has_slot

    async def _take_slot(self) -> None:
        if not self._take_slot_nowait():
            await self._limiter.acquire_on_behalf_of(self)
            self._has_slot = True
