"""Reading a Trio stream from another thread.

Crossing threads costs far more than an event does. So the background thread passes on a copy of each event as it comes,
and the consumer only counts those that it has been shown. The stream gives up an event after that, whenever it next
looks at the count. So `progress` never runs ahead, and a cancelled wait loses nothing. The consumer wakes the
background thread only when the stream is waiting for it.

The two threads share no lock. Each count has one writer, and each side writes its own before it reads the other's.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import trio

from llmcore.reading.partials import Partials
from llmcore.runtime.outlet import TURN_EVENTS
from llmcore.runtime.streams import RunStream, Stream, outlet_of
from llmcore.values import JSON, FinishEvent, RestartEvent, RunFinishEvent, RunTurnEvent

from .background import Job, background
from .bell import Bell

T = TypeVar("T")

_DELTAS = ("text-delta", "reasoning-delta", "tool-input-delta")


class Relay:
    """The consumer's side of a stream, and the `RemoteConsumer` of its outlet."""

    host: Job[None]
    """Holds the stream's `async with` block. Cancelling it is leaving the block with an exception."""

    bell: Bell
    """Rings when the host has entered the block, when events have come, and when the host has ended."""

    def __init__(self, stream: Stream[Any, Any]) -> None:
        self.stream = stream
        self._is_run = isinstance(stream, RunStream)
        self._outlet = outlet_of(stream)
        self._copies: deque[Any] = deque()
        self._leaving = trio.Event()

        # The background thread's.
        self._taken = 0
        self._entered = self._wants_news = False

        # The consumer's.
        self._shown = self._batch_end = 0
        self._asked_after: int | None = None
        self._turn = self._consumer = 0
        self._partials: Partials | None = None
        self._last_event: Any = None
        self._used = self._open = False

    # On the consumer's thread.

    def enter(self) -> None:
        """Make the `host`, for the caller to start."""
        if self._used:
            raise RuntimeError("a stream can be entered only once; make the call again")
        thread = background()
        self.bell = Bell(thread.wake_ups)
        self.host = Job(self._hold, thread, on_end=self.bell.ring)
        self._used = self._open = True

    def has_begun(self) -> bool:
        """Whether the host can no longer fail to enter the block, or has ended. Only a run can be refused there."""
        return self._entered or not self._is_run or self.host.has_ended()

    def check_entered(self) -> None:
        if self._is_run and not self._entered:
            self.host.check()

    def next_event(self) -> Any:
        """The next event as the runtime made it, or `None` if the consumer must `ask` and then `collect`."""
        if not self._open:
            raise RuntimeError("a stream can be read only inside its `with` block")
        if self._shown == self._batch_end or not self._has_copies():
            return None
        event, self._turn = self._copies.popleft(), self._outlet.record.context.turn
        self._shown += 1
        self._last_event, self._consumer = event, threading.get_ident()
        if self._partials and type(event) in TURN_EVENTS and type(event) is not RestartEvent:
            self._partials.add(event)
        else:
            self._partials = None
        if type(event) is FinishEvent:  # The turn ends now, not when the consumer comes back.
            self._tell()
        return event

    def public(self, event: Any) -> Any:
        """The event that `next_event` just gave, as iteration yields it."""
        return RunTurnEvent(self._turn, event) if self._is_run and type(event) in TURN_EVENTS else event

    def ask(self) -> bool:
        """Want another event, and say whether to `collect` now rather than after the `bell`."""
        self.host.thread.require_other_thread()
        if self._has_copies() or self.host.has_ended():
            return True
        self._asked_after = self._shown
        self._tell()
        return False

    def collect(self) -> None:
        """Stop asking, and let `next_event` give what has come. After those the consumer lets its loop run again."""
        self._asked_after = None
        self._batch_end = self._shown + len(self._copies)

    def is_over(self) -> bool:
        return self.host.has_ended() and not self._has_copies()

    def leave(self, failed: bool) -> bool:
        """Make the `host` end, and say whether this thread can wait for that."""
        self._open = False
        thread = self.host.thread
        if not self.host.has_ended():
            if failed:
                self.host.cancel()
            else:
                thread.soon(self._leaving.set)
        # The garbage collector may close an abandoned generator, and the block in it, on any thread.
        return not (thread.is_gone or thread.is_current)

    def read(self, attribute: Callable[[], T]) -> T:
        """Read the stream's state as of the last event shown, on the thread that changes it."""
        if not self._used or self.host.has_ended():
            return attribute()
        if self.host.thread.is_current:
            self._catch_up()
            return attribute()

        async def caught_up() -> T:
            self._catch_up()
            return attribute()

        job = Job(caught_up, self.host.thread)
        job.start()
        job.join()
        return job.result()

    def read_partial(self, read: Callable[[Partials], JSON]) -> JSON:
        """Read the JSON so far. The consumer keeps its own for the rest of the turn, to save crossing threads."""
        outlet, last = self._outlet, self._last_event
        if threading.get_ident() == self._consumer:
            # Until a turn has shown some content, it may begin again with no event to say so.
            if not self._partials and last.type in _DELTAS and last.text:
                self._partials = self.read(
                    lambda: outlet.record.fold.detached_partials() if outlet.record.fold else None
                )
            if self._partials:
                return read(self._partials)
        return self.read(lambda: read(outlet.record.fold.partials()) if outlet.record.fold else None)

    def _has_copies(self) -> bool:
        # A deadline empties the stream, and then the copies are void too.
        return bool(self._copies and self._outlet.events)

    def _tell(self) -> None:
        if self._wants_news:
            self._wants_news = False
            self.host.thread.soon(self._hear)

    # On the background thread.

    def receive(self, events: Sequence[Any]) -> None:
        self._catch_up()
        self._copies.extend(events)
        self.bell.ring()

    def look(self) -> bool:
        self._wants_news = True
        asked_after = self._asked_after
        self._catch_up()
        return not self._outlet.events and asked_after == self._shown

    def end(self) -> None:
        """Leaving the block raises the call's failure, so it waits for the consumer unless there can be none."""
        self._wants_news = True
        events = self._outlet.events
        has_succeeded = bool(events) and type(events[-1]) is RunFinishEvent
        if has_succeeded or (not self._has_copies() and self._asked_after is not None):
            self._leaving.set()

    def _hear(self) -> None:
        self._outlet.wake_producer()
        if self._outlet.closed:
            self.end()

    def _catch_up(self) -> None:
        while self._taken < self._shown and self._outlet.events:
            self._taken += 1
            self._outlet.take()

    async def _hold(self) -> None:
        self._outlet.remote = self
        async with self.stream:
            self._entered = True
            if self._is_run:
                self.bell.ring()
            try:
                await self._leaving.wait()
            finally:
                self._catch_up()
