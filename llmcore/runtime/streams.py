"""Streams: a call that runs in its own task while the caller iterates.

The task reads from the socket, so cancelling one iteration loses nothing. It never raises: its failure is kept for the
consumer's next iteration, so the library never cancels the caller's code and the caller never sees a group.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, closing
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

import trio
from trio.lowlevel import checkpoint, checkpoint_if_cancelled

from llmcore.environment import require_trio
from llmcore.errors import DeadlineExceededError, LLMError, TransportError
from llmcore.exception_groups import is_real, main_leaf
from llmcore.runs import AgentOutcome, ApproveStep, CallToolStep, RunState, ToolOutcome, TurnOutcome
from llmcore.runs.words import DEFAULT_REFUSAL
from llmcore.values import (
    JSON,
    FinishEvent,
    GenerateResult,
    JSONObject,
    Progress,
    RestartEvent,
    RunEvent,
    RunTurnEvent,
    TextDeltaEvent,
    ToolCall,
    TurnEvent,
    TurnResult,
)
from llmcore.values.results import OutputT

from .outlet import TURN_EVENTS, Outlet
from .run import Run
from .work import Work

EventT = TypeVar("EventT")
ResultT = TypeVar("ResultT", covariant=True)


class Stream(Generic[EventT, ResultT]):
    def __init__(self, work: Work) -> None:
        self._work = work
        self._outlet = work.outlet
        self._scope = trio.CancelScope()
        self._nursery: AbstractAsyncContextManager[trio.Nursery] | None = None
        self._open = False
        self._failure: Exception | None = None
        self._failure_seen = False

    @property
    def result(self) -> ResultT:
        """The result, once the last event has come. Before that it raises the call's error, or `RuntimeError`."""
        if self._failure:
            raise self._delivered_failure()
        result: ResultT | None = self._work.result()
        if result is None and self._outlet.closed:
            raise RuntimeError("the stream was cancelled before it finished; see progress for what it did")
        if result is None:
            raise RuntimeError("the stream has not finished: await collect(), or see progress for what it has done")
        return result

    @property
    def progress(self) -> Progress:
        """What has been done, paid for and left open. It can be read at any time, also after the block."""
        return self._work.progress()

    @property
    def partial_output(self) -> JSON:
        """The structured output so far, as unvalidated JSON; `None` before there is any."""
        return self._work.record.fold.partials().output() if self._work.record.fold else None

    def partial_input(self, id: str) -> JSON:
        """The arguments so far of this turn's tool call with this `id`, as unvalidated JSON; `None` before any."""
        return self._work.record.fold.partials().input(id) if self._work.record.fold else None

    def text(self) -> AsyncIterator[str]:
        """Iterate over the text deltas only. If a turn begins again after some, it raises `TransportError`."""
        return Texts(self._take, lambda: self.progress)

    async def collect(self) -> ResultT:
        """Take the remaining events and return the result."""
        self._outlet.is_collected = True
        while await self._take() is not None:
            pass
        return self.result

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        require_trio()
        if self._nursery is not None:
            raise RuntimeError("a stream can be entered only once; make the call again")
        self._nursery = trio.open_nursery()
        try:
            await self._work.open()
            observed = self._work.begin()
        except BaseException:
            await self._work.close()
            raise
        nursery = await self._nursery.__aenter__()
        nursery.start_soon(self._produce, observed, name="llmcore stream")
        self._open = True
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._nursery is not None
        self._open = False
        if error or not (self._failure or self._work.is_over()):
            self._scope.cancel()
        interruption = None
        try:
            # The caller's exception stays out of the nursery, which would wrap it in a group.
            await self._nursery.__aexit__(None, None, None)
        except BaseExceptionGroup as group:
            interruption = main_leaf(group)
        except trio.Cancelled as cancelled:
            interruption = cancelled
        self._work.record.close()
        if interruption and (error is None or (isinstance(error, trio.Cancelled) and is_real(interruption))):
            raise interruption
        if error is None and self._failure and not self._failure_seen:
            raise self._delivered_failure()

    async def _produce(self, observed: AbstractContextManager[object]) -> None:
        with closing(self._outlet), self._scope:
            try:
                await self._do(observed)
            finally:
                await self._work.close()

    async def _do(self, observed: AbstractContextManager[object]) -> None:
        try:
            with observed, self._work.timeout.running():
                await self._work.do()
        except Exception as error:
            self._fail(main_leaf(error))
        if isinstance(self._failure, LLMError):
            self._failure = await self._work.reported(self._failure)

    def _fail(self, error: Any) -> None:
        self._failure = error
        # Other failures wait their turn behind the events before them. When time is up, it is up.
        if isinstance(error, DeadlineExceededError) and error.deadline in ("timeout", "turn_timeout"):
            while self._outlet.events:
                self._outlet.take()

    async def _take(self) -> Any:
        """The next event as it was put, or `None` at the end."""
        if not self._open:
            raise RuntimeError("a stream can be read only inside its `async with` block")
        outlet = self._outlet
        if outlet.events:
            await checkpoint_if_cancelled()
        else:
            await outlet.wait()
            if not outlet.events:
                await checkpoint()
                if self._failure:
                    raise self._delivered_failure()
                return None
        return outlet.take()

    def _delivered_failure(self) -> Exception:
        assert self._failure is not None
        self._failure_seen = True
        return self._work.annotate(self._failure) if isinstance(self._failure, LLMError) else self._failure


class TurnStream(Stream[TurnEvent, TurnResult[OutputT]], Generic[OutputT]):
    """The events of one turn, from `stream_turn`. Leaving its `async with` block closes the connection.

    An error is raised from the next iteration, or on leaving the block normally if no iteration has raised it.
    """

    async def __anext__(self) -> TurnEvent:
        event: TurnEvent | None = await self._take()
        if event is None:
            raise StopAsyncIteration
        return event


class _RunEvents(Stream[RunEvent, ResultT]):
    async def __anext__(self) -> RunEvent:
        event = await self._take()
        if event is None:
            raise StopAsyncIteration
        return RunTurnEvent(self._outlet.record.context.turn, event) if type(event) in TURN_EVENTS else event


class StepStream(_RunEvents[TurnOutcome | ToolOutcome | AgentOutcome]):
    """The events of one step, inside `perform`."""


class RunStream(_RunEvents[GenerateResult[OutputT]], Generic[OutputT]):
    """The events of a run, from `stream`. Leaving its `async with` block closes the connection and cancels the tools.

    An error is raised from the next iteration, or on leaving the block normally if no iteration has raised it.
    """

    _work: Run

    @property
    def state(self) -> RunState[OutputT]:
        """The state to resume from if the run ended now. A running call counts as interrupted, unless `idempotent`."""
        return self._work.snapshot()

    def approve(self, call: ToolCall | ApproveStep, *, input: JSONObject | None = None) -> None:
        """At `turn-finish`, let one of the turn's calls run, with the model's arguments or with `input`."""
        if step := self._work.unstarted_step(call):
            self._work.state = self._work.state.approve(step, input=input)

    def refuse(self, call: ToolCall | ApproveStep | CallToolStep, reason: str = DEFAULT_REFUSAL) -> None:
        """At `turn-finish`, answer one of the turn's calls with an error instead of running it. The run goes on."""
        if step := self._work.unstarted_step(call):
            self._work.state = self._work.state.refuse(step, reason)


def outlet_of(stream: Stream[Any, Any]) -> Outlet:
    """For the facades, which read a stream in batches. It is no method, since it is not for callers."""
    return stream._outlet


class TextPicker:
    """Picks the text out of events. What has gone out cannot be taken back, so no other try may be joined to it."""

    def __init__(self, progress: Callable[[], Progress]) -> None:
        self._progress, self._has_shown = progress, False

    def text_of(self, event: object) -> str | None:
        if type(event) is TextDeltaEvent:
            self._has_shown = self._has_shown or bool(event.text)
            return event.text
        if type(event) is FinishEvent:
            self._has_shown = False
        elif type(event) is RestartEvent and self._has_shown:
            problem = "the turn broke off and began again, so the text so far is void"
            advice = "iterate over the events to follow its `restart`"
            raise TransportError(f"{problem}; {advice}", stage="stream", progress=self._progress())
        return None


class Texts(TextPicker):
    """Not an async generator, which `break` would leave to the garbage collector."""

    def __init__(self, take: Callable[[], Awaitable[object]], progress: Callable[[], Progress]) -> None:
        super().__init__(progress)
        self._take = take

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while (event := await self._take()) is not None:
            if (text := self.text_of(event)) is not None:
                return text
        raise StopAsyncIteration
