"""The entry points for blocking code, with the arguments, results and errors of the Trio ones.

    result = llmcore.sync.generate(model, "Weather in Oslo?", tools=[get_weather])

Calls run on one background Trio thread, and so do async tools, hooks and key functions. Ctrl-C closes the connection
and cancels the tools before it is raised; a second one stops waiting for them. Calls that are still running when
the process exits are dropped.

A call that a sync tool makes is cancelled with the tool's run. One from the background thread raises `RuntimeError`.
"""

import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, Generic, ParamSpec, Self

import trio
from typing_extensions import TypeVar

from llmcore._facade.views import viewed
from llmcore.environment import using
from llmcore.runtime import streams

from ._facade import Job, RunView, StreamView
from .journals import api as journals
from .runtime import api, counting, steps
from .runtime.calls import outside_runs
from .runtime.streams import TextPicker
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
P = ParamSpec("P")


def _wait(job: Job[T]) -> Job[T]:
    """Run the job to its end. An interruption cancels it, and is raised once it has stopped."""
    try:
        job.start()
        job.join(_check_cancelled)
    except BaseException:
        job.cancel()
        job.join()
        raise
    return job


def _check_cancelled() -> None:
    """A call that a sync tool makes is cancelled with the tool's run."""
    with suppress(RuntimeError):  # This is not one of Trio's worker threads.
        trio.from_thread.check_cancelled()


def _blocking(function: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with using(bridge=None):
            return _wait(Job(lambda: function(*args, **kwargs))).result()

    return call


class _Stream(StreamView[ResultT], Generic[EventT, ResultT]):
    def text(self) -> Iterator[str]:
        """Iterate over the text deltas only."""
        return iter(functools.partial(self._take_text, TextPicker(lambda: self.progress)), None)

    def collect(self) -> ResultT:
        """Take the remaining events and return the result."""
        while self._take() is not None:
            pass
        return self.result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> EventT:
        if (event := self._take()) is None:
            raise StopIteration
        return self._relay.public(event)  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        relay = self._relay
        with using(bridge=None):
            relay.enter()
        try:
            relay.host.start()
            if not relay.has_begun():
                relay.bell.block(relay.has_begun, _check_cancelled)
            relay.check_entered()
        except BaseException:
            self._leave(failed=True)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave(failed=error is not None)

    def _leave(self, failed: bool) -> None:
        if not self._relay.leave(failed):
            return
        if failed:
            self._relay.host.join()
        else:
            _wait(self._relay.host).check()

    def _take(self) -> Any:
        relay = self._relay
        while (event := relay.next_event()) is None:
            if relay.is_over():
                relay.host.check()
                self.result  # noqa: B018 (raises unless the call succeeded)
                break
            try:
                relay.bell.block(relay.ask, _check_cancelled)
            finally:
                relay.collect()
        return event

    def _take_text(self, picker: TextPicker) -> str | None:
        while (event := self._take()) is not None:
            if (text := picker.text_of(event)) is not None:
                return text
        return None


class TurnStream(_Stream[TurnEvent, TurnResult[OutputT]], Generic[OutputT]):
    """`llmcore.stream_turn` for blocking code, with the same arguments, events and errors.

    Leaving the `with` block early, by `break`, an exception or Ctrl-C, closes the connection.

    Do not `yield` inside the block: a dropped generator leaves the call running until it is collected. Read such a
    generator inside `contextlib.closing`.
    """


class RunStream(_Stream[RunEvent, GenerateResult[OutputT]], RunView[GenerateResult[OutputT]], Generic[OutputT]):
    """`llmcore.stream` for blocking code, with the same arguments, events and errors: `with stream(...) as run`.

    Leaving the block early, by `break`, an exception or Ctrl-C, closes the connection and cancels the tools.

    Do not `yield` inside the block: a dropped generator leaves the call running until it is collected. Read such a
    generator inside `contextlib.closing`.
    """


def _as_run(function: Callable[P, streams.RunStream[T]]) -> Callable[P, RunStream[T]]:
    return viewed(function, RunStream)


def _as_turn(function: Callable[P, streams.TurnStream[T]]) -> Callable[P, TurnStream[T]]:
    return viewed(function, TurnStream)


stream = _as_run(api.stream)
stream_turn = _as_turn(api.stream_turn)
generate = _blocking(api.generate)
generate_turn = _blocking(api.generate_turn)
prepare = _blocking(api.prepare)
count_tokens = _blocking(counting.count_tokens)
perform = _blocking(steps.perform)
steer = _blocking(steps.steer)
run_tools = _blocking(outside_runs.run_tools)
load = _blocking(journals.load)
save = _blocking(journals.save)
transcript = _blocking(journals.transcript)
