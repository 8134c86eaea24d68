"""The entry points for asyncio, with the arguments, results and errors of the Trio ones.

    result = await llmcore.aio.generate(model, "Weather in Oslo?", tools=[get_weather])

Calls run on one background Trio thread, but async tools, hooks and key functions run on the caller's loop. Cancelling
the calling task closes the connection and cancels the tools before `CancelledError` is raised, even if it is
cancelled again meanwhile. A tool whose task somebody else cancels is a `ToolExecutionError`.

A tool that awaits asyncio libraries must be an `async def`, since a plain function is called in a worker thread. A
`request_limiter` counts for the background thread apart from any `trio.run` of your own.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Generic, ParamSpec, Self, cast

import trio
from typing_extensions import TypeVar

from llmcore._facade.views import viewed
from llmcore.environment import using
from llmcore.runtime import streams

from ._facade import Bell, Job, RunView, StreamView, background
from ._facade.outlast import outlast
from .journals import api as journals
from .runtime import api, counting, steps
from .runtime.calls import outside_runs
from .runtime.streams import Texts
from .values import GenerateResult, RunEvent, TurnEvent, TurnResult
from .values.results import OutputT

__all__ = [
    "RunStream",
    "TurnStream",
    "count_tokens",
    "generate",
    "generate_turn",
    "load",
    "perform",
    "prepare",
    "run_tools",
    "save",
    "steer",
    "stream",
    "stream_turn",
    "transcript",
]

T = TypeVar("T", default=Any)
EventT = TypeVar("EventT")
ResultT = TypeVar("ResultT", covariant=True)
EntryPoint = TypeVar("EntryPoint", bound=Callable[..., Awaitable[Any]])
P = ParamSpec("P")


def _next_ring(bell: Bell, is_ready: Callable[[], bool]) -> asyncio.Future[None]:
    """Awaiting it always lets the loop run, even if there is no need to wait."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def wake() -> None:
        if not future.done():
            future.set_result(None)

    bell.listen(loop, wake)
    if is_ready():
        loop.call_soon(wake)
    return future


async def _wait(job: Job[T]) -> Job[T]:
    """Run the job to its end. A cancellation cancels it, and is raised once it has stopped."""
    try:
        job.start()
        if not job.has_ended():
            await _next_ring(job.bell, job.has_ended)
    except asyncio.CancelledError:
        job.cancel()
        await outlast(_next_ring(job.bell, job.has_ended))
        raise
    except BaseException:  # The task is being destroyed, or its loop interrupted, so it cannot wait.
        job.cancel()
        raise
    return job


def _is_cancelling() -> bool:
    """Whether a cancellation may be waiting for this task's next suspension. It must come before more work starts."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _bridged() -> AbstractContextManager[None]:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError("llmcore.aio runs on asyncio; from Trio use llmcore.generate and its like") from None
    return using(bridge=functools.partial(_on_loop, loop), bridge_back=_on_trio)


async def _on_trio(function: Callable[[], Awaitable[T]]) -> T:
    return (await _wait(Job(function))).result()


async def _on_loop(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> T:
    """From Trio, await the caller's awaitable as a task on their loop. Cancellation reaches it, and waits for it."""
    thread = background()
    if not thread.is_current:  # A tool started a `trio.run` of its own, which inherited the bridge.
        return await awaitable
    ended = trio.Event()
    task: asyncio.Future[T]

    async def run() -> T:
        return await awaitable

    def start() -> None:
        nonlocal task
        task = loop.create_task(awaitable if asyncio.iscoroutine(awaitable) else run())
        task.add_done_callback(lambda _: thread.soon(ended.set))

    loop.call_soon_threadsafe(start)
    try:
        await ended.wait()
    except trio.Cancelled:
        loop.call_soon_threadsafe(lambda: task.cancel())
        with trio.CancelScope(shield=True):
            await ended.wait()
        if task.cancelled():
            raise
    try:
        return task.result()
    except asyncio.CancelledError as error:
        raise RuntimeError("its asyncio task was cancelled, but not by llmcore") from error


def _mirrored(function: EntryPoint) -> EntryPoint:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    async def call(*args: Any, **kwargs: Any) -> Any:
        bridged = _bridged()
        if _is_cancelling():
            await asyncio.sleep(0)
        with bridged:
            job = Job(lambda: function(*args, **kwargs))
        return (await _wait(job)).result()

    return cast(EntryPoint, call)


class _Stream(StreamView[ResultT], Generic[EventT, ResultT]):
    def text(self) -> AsyncIterator[str]:
        """Iterate over the text deltas only."""
        return Texts(self._take, lambda: self.progress)

    async def collect(self) -> ResultT:
        """Take the remaining events and return the result."""
        while await self._take() is not None:
            pass
        return self.result

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EventT:
        if (event := await self._take()) is None:
            raise StopAsyncIteration
        return self._relay.public(event)  # type: ignore[no-any-return]

    async def __aenter__(self) -> Self:
        bridged = _bridged()
        if _is_cancelling():
            await asyncio.sleep(0)
        relay = self._relay
        with bridged:
            relay.enter()
        try:
            relay.host.start()
            if not relay.has_begun():
                await _next_ring(relay.bell, relay.has_begun)
            relay.check_entered()
        except BaseException:
            await self._leave(failed=True)
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._leave(failed=error is not None)

    async def _leave(self, failed: bool) -> None:
        if not self._relay.leave(failed):
            return
        host = self._relay.host
        if failed:
            await outlast(_next_ring(host.bell, host.has_ended))
        else:
            (await _wait(host)).check()

    async def _take(self) -> Any:
        relay = self._relay
        if _is_cancelling():
            await asyncio.sleep(0)
        while (event := relay.next_event()) is None:
            if relay.is_over():
                relay.host.check()
                self.result  # noqa: B018 (raises unless the call succeeded)
                break
            try:
                await _next_ring(relay.bell, relay.ask)
            finally:
                relay.collect()
        return event


class TurnStream(_Stream[TurnEvent, TurnResult[OutputT]], Generic[OutputT]):
    """`llmcore.stream_turn` for asyncio, with the same arguments, events and errors.

    Leaving the `async with` block, or cancelling the task, closes the connection. An `asyncio.timeout` around only one
    iteration loses nothing.

    Do not `yield` inside the block: a dropped generator leaves the call running until it is collected. Read such a
    generator inside `contextlib.aclosing`.
    """


class RunStream(_Stream[RunEvent, GenerateResult[OutputT]], RunView[GenerateResult[OutputT]], Generic[OutputT]):
    """`llmcore.stream` for asyncio, with the same arguments, events and errors: `async with stream(...) as run`.

    Leaving the block, or cancelling the task, closes the connection, cancels the tools and waits for them. An
    `asyncio.timeout` around only one iteration loses nothing, and the run goes on.

    Do not `yield` inside the block: a dropped generator leaves the call running until it is collected. Read such a
    generator inside `contextlib.aclosing`, or in a web app use `llmcore.interop.StreamResponse`.
    """


def _as_run(function: Callable[P, streams.RunStream[T]]) -> Callable[P, RunStream[T]]:
    return viewed(function, RunStream)


def _as_turn(function: Callable[P, streams.TurnStream[T]]) -> Callable[P, TurnStream[T]]:
    return viewed(function, TurnStream)


stream = _as_run(api.stream)
stream_turn = _as_turn(api.stream_turn)
generate = _mirrored(api.generate)
generate_turn = _mirrored(api.generate_turn)
prepare = _mirrored(api.prepare)
count_tokens = _mirrored(counting.count_tokens)
perform = _mirrored(steps.perform)
steer = _mirrored(steps.steer)
run_tools = _mirrored(outside_runs.run_tools)
load = _mirrored(journals.load)
save = _mirrored(journals.save)
transcript = _mirrored(journals.transcript)
