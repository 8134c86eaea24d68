"""What the streams of both facades can say without being iterated."""

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from llmcore.reading.partials import Partials
from llmcore.runs import ApproveStep, CallToolStep, RunState
from llmcore.runs.words import DEFAULT_REFUSAL
from llmcore.runtime.streams import RunStream, Stream
from llmcore.values import JSON, JSONObject, Progress, ToolCall

from .relay import Relay

ResultT = TypeVar("ResultT", covariant=True)
P = ParamSpec("P")
StreamT = TypeVar("StreamT")
ViewT = TypeVar("ViewT")


class StreamView(Generic[ResultT]):
    def __init__(self, stream: Stream[Any, ResultT]) -> None:
        self._relay = Relay(stream)

    @property
    def result(self) -> ResultT:
        """The result, once the last event has come. Before that it raises the call's error, or `RuntimeError`."""
        result: Any = self._relay.read(lambda: self._relay.stream.result)
        return result  # type: ignore[no-any-return]

    @property
    def progress(self) -> Progress:
        """What has been done, paid for and left open. It can be read at any time, also after the block."""
        return self._relay.read(lambda: self._relay.stream.progress)

    @property
    def partial_output(self) -> JSON:
        """The structured output so far, as unvalidated JSON; `None` before there is any."""
        return self._relay.read_partial(Partials.output)

    def partial_input(self, id: str) -> JSON:
        """The arguments so far of this turn's tool call with this `id`, as unvalidated JSON; `None` before any."""
        return self._relay.read_partial(lambda partials: partials.input(id))


class RunView(StreamView[ResultT]):
    """What a run of either facade adds to that."""

    @property
    def state(self) -> RunState[Any]:
        """The state to resume from if the run ended now. A call that is running counts as interrupted in it."""
        return self._relay.read(lambda: self._run.state)

    def approve(self, call: ToolCall | ApproveStep, *, input: JSONObject | None = None) -> None:
        """At `turn-finish`, let one of the turn's calls run, with the model's arguments or with `input`."""
        self._relay.read(lambda: self._run.approve(call, input=input))

    def refuse(self, call: ToolCall | ApproveStep | CallToolStep, reason: str = DEFAULT_REFUSAL) -> None:
        """At `turn-finish`, answer one of the turn's calls with an error instead of running it. The run goes on."""
        self._relay.read(lambda: self._run.refuse(call, reason))

    @property
    def _run(self) -> RunStream[Any]:
        return cast(RunStream[Any], self._relay.stream)


def viewed(function: Callable[P, StreamT], view: Callable[[StreamT], ViewT]) -> Callable[P, ViewT]:
    """An entry point that gives a view of its stream. mypy keeps its overloads only in a wrapper of one argument."""

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def call(*args: P.args, **kwargs: P.kwargs) -> ViewT:
        return view(function(*args, **kwargs))

    call.__module__, call.__doc__ = view.__module__, view.__doc__
    return call
