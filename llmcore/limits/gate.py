"""The line at a gate, whose rules are in `gate_rules.py`. There is no task behind it: the first in line keeps time."""

import bisect
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from operator import attrgetter

import httpx
import trio

from llmcore.environment import once_per_run
from llmcore.preparing.pipeline import Outbound

from .deployment import deployment_of
from .gate_rules import GateState, QueuedTurn

_FEWEST_TO_SWEEP = 256
_in_order = attrgetter("number")


class Gate:
    """The line has a lane for each request limiter, so that calls whose limiter is full hold up no others."""

    def __init__(self, named_after: object) -> None:
        self.state = GateState()
        self.lanes: dict[Hashable, list[QueuedTurn]] = {}
        self._stalled: set[Hashable] = set()
        self._naps: dict[QueuedTurn, trio.CancelScope] = {}
        self._named_after = named_after  # Their ids are in the gate's name, so no other objects may get those ids.

    @contextmanager
    def in_line(self, queued: QueuedTurn, lane: Hashable) -> Iterator[None]:
        bisect.insort(self.lanes.setdefault(lane, []), queued, key=_in_order)
        try:
            yield
        finally:
            self.lanes[lane].remove(queued)
            if not self.lanes[lane]:
                del self.lanes[lane]
            self.wake()

    @contextmanager
    def stalling(self, lane: Hashable) -> Iterator[None]:
        """Let the other lanes pass, while the first of this one waits for its limiter."""
        self._stalled.add(lane)
        self.wake()
        try:
            yield
        finally:
            self._stalled.remove(lane)
            self.wake()

    def due_at(self, queued: QueuedTurn) -> float:
        return self.state.opens_at(queued, trio.current_time()) if self._first() is queued else math.inf

    def likely_wait(self, queued: QueuedTurn) -> float:
        """For how long the rate limit will hold up this call, with those that are ahead of it."""
        ahead = sum(bisect.bisect_left(lane, queued.number, key=_in_order) for lane in self._moving_lanes())
        return self.state.likely_wait(queued, ahead, trio.current_time())

    async def nap(self, queued: QueuedTurn, until: float) -> None:
        """Sleep until then, or until something changes for a call that is first in line."""
        try:
            with trio.CancelScope(deadline=until) as self._naps[queued]:
                await trio.sleep_forever()
        finally:
            del self._naps[queued]

    def wake(self) -> None:
        """Have the first in line look again."""
        if self.lanes and (first := self._first()) in self._naps:
            self._naps[first].cancel()

    def _first(self) -> QueuedTurn | None:
        return min((lane[0] for lane in self._moving_lanes()), key=_in_order, default=None)

    def _moving_lanes(self) -> list[list[QueuedTurn]]:
        return [turns for lane, turns in self.lanes.items() if lane not in self._stalled]


class _Gates:
    def __init__(self) -> None:
        self._by_name: dict[Hashable, Gate] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def get(self, name: Hashable, named_after: object) -> Gate:
        if (gate := self._by_name.get(name)) is None:
            if len(self._by_name) >= self._sweep_at:
                self._sweep(trio.current_time())
            gate = self._by_name[name] = Gate(named_after)
        return gate

    def _sweep(self, now: float) -> None:
        gates = self._by_name.items()
        self._by_name = {name: gate for name, gate in gates if gate.lanes or not gate.state.can_be_forgotten(now)}
        self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(self._by_name))


_gates = once_per_run(_Gates)


def gate_for(outbound: Outbound, transport: httpx.AsyncBaseTransport | None) -> Gate:
    """The gate of this `trio.run` for the request's model and deployment."""
    # Any other transport is only a way to the host. This one is a host, whatever the address says.
    stand_in = transport.handler if isinstance(transport, httpx.MockTransport) else None
    provider = outbound.model.provider
    key_function = provider.api_key if callable(provider.api_key) else None
    return _gates().get(deployment_of(outbound, stand_in), (stand_in, key_function, provider.settings))
