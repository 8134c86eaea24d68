"""What a chat page is shown of a run: the part that both protocols share.

A page may be behind, as after a reload. So an encoder knows which turns and results it has sent, and can make up the
rest from a state, as whole steps.
"""

import base64
import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, assert_never

from llmcore import values
from llmcore.runs import ApproveStep, RunState, ToolOutcome
from llmcore.runs.driving import rounds_of
from llmcore.runs.listing import keyed_call
from llmcore.runs.rounds import CallRecord
from llmcore.runs.words import interrupted
from llmcore.values import (
    JSON,
    AgentEvent,
    Citation,
    HostedToolCall,
    Media,
    Message,
    RunEvent,
    Text,
    ToolCall,
    ToolExecution,
    ToolResult,
    TurnEvent,
    TurnResult,
)

from .encoders import Chunks, Encoder
from .ids import answer_id, call_id, call_id_of
from .intents import Approvable, is_for_the_browser
from .sent import Sent

TOOL_FAILED = "The tool failed."
TOOL_REFUSED = "The call was not allowed."


class Answer(NamedTuple):
    """A run as a response finds it, and the browser's `id` of it."""

    id: str
    state: RunState[Any]
    approvable: Approvable

    @property
    def run_id(self) -> str | None:
        """What the ids of its calls are made from. In a journal, the answer's id tells apart runs that have none."""
        return self.state.id if self.id == answer_id(self.state.id) else self.id


class Wait(NamedTuple):
    """A step that waits, the browser's `id` of its call, and whether the browser is the one to answer it."""

    id: str
    step: ApproveStep
    is_the_browsers: bool


class ChatEncoder(Encoder):
    """`sent` says what the page already has of the answer. Without it, the page has nothing."""

    def __init__(self, answer: Answer, sent: Sent | None) -> None:
        self._answer, self._run_id = answer, answer.run_id
        self._turn = 0  # The last one that the page has, or is being sent.
        # The browser's ids of the calls that it has with no result. A client throws at the result of any other.
        self._unanswered: frozenset[str] = frozenset()
        self._known: frozenset[str] = frozenset()  # Those of the sub-agents' calls that it has.
        self._in_step = False

    def catch_up(self, state: RunState[Any]) -> tuple[Self, list[JSON]]:
        """Like `encode`, for the turns and results of the state that the page lacks."""
        after = copy.copy(self)
        return after, list(after._news(state))

    def conclude(self, state: RunState[Any]) -> list[JSON]:
        """The objects that end the response, for a run that takes no more steps."""
        return list(copy.copy(self)._conclusion(state))

    def on_page(self, before: Callable[[], list[JSON]]) -> Self:
        """An encoder that first puts the whole page right, if its protocol can. `before` gives the earlier messages."""
        return self

    @abstractmethod
    def messages(self) -> list[dict[str, JSON]]:
        """The answer so far, as the page's messages."""

    @staticmethod
    @abstractmethod
    def user_message(message: Message) -> dict[str, JSON]: ...

    def _chunks(self, event: RunEvent) -> Chunks:
        match event.type:
            case "turn-event":
                yield from self._turn_chunks(event.event)
            case "run-start":
                yield from self._opening()
                yield from self._news(self._answer.state)
            case "turn-start":
                yield from self._next_turn(event.turn)
            case "turn-finish":
                yield from self._whole_turn(event.result)
            case "tool-progress" | "tool-finish" | "agent-event":
                yield from self._call_chunks(self._run_id, event)
            case "tool-start" | "steer":
                pass
            case "run-finish":
                if isinstance(state := event.result.state, RunState):
                    yield from self._conclusion(state)
                else:  # A result is stored without its state.
                    yield from self._ending([], event.result.finish_reason)
            case _:
                assert_never(event)

    def _call_chunks(self, run_id: str | None, event: RunEvent) -> Chunks:
        """Of a sub-agent's calls, the page has only those that have waited."""
        if isinstance(event, AgentEvent):
            yield from self._call_chunks(event.call.key, event.event)
        elif event.type == "tool-finish":
            done = event.execution
            yield from self._settled(call_id(run_id, done.turn, done.call.id), done.call, done.run, done)
        elif event.type == "tool-progress" and (id := call_id(run_id, event.turn, event.call.id)) in self._unanswered:
            yield self._progress(id, event.data)

    def _news(self, state: RunState[Any]) -> Chunks:
        yield from self._results(state)
        for number, turn in list(enumerate(state.turns, 1))[self._turn :]:
            yield from self._next_turn(number)
            for event in _events_of(turn):
                yield from self._turn_chunks(event)
            yield from self._whole_turn(turn)
            yield from self._results(state)

    def _results(self, state: RunState[Any]) -> Chunks:
        for id, call, record in _records(self._run_id, state):
            if id in self._unanswered:
                yield from self._settled(id, call, record.run, record.outcome)

    def _settled(
        self, id: str, call: ToolCall, run: RunState[Any] | None, done: ToolOutcome | ToolExecution | None
    ) -> Chunks:
        """The result of a call, if it has one, after those of its sub-agent's `run`."""
        for inner_id, inner_call, record in _records(call.key, run) if run else ():
            has_waited = record.standing == "approved" or (record.outcome and not record.may_run)
            if has_waited and inner_id not in self._known:
                yield from self._sub_agents_call(inner_id, inner_call)
            # What it left open ends with the call.
            outcome = record.outcome or (done and interrupted(inner_call))
            yield from self._settled(inner_id, inner_call, record.run, outcome)
        if done:
            yield from self._result(id, done.result, refused=done.status == "refused")

    def _sub_agents_call(self, id: str, call: ToolCall) -> Chunks:
        self._known, self._unanswered = self._known | {id}, self._unanswered | {id}
        yield from self._lone_call(id, call)

    def _result(self, id: str, result: ToolResult | values.HostedToolResult, *, refused: bool = False) -> Chunks:
        if id not in self._unanswered:
            return
        self._unanswered -= {id}
        if result.is_error:  # Its text is written for the model, and may hold what the user should not see.
            yield self._error(id, TOOL_REFUSED if refused else TOOL_FAILED)
        elif isinstance(result, ToolResult) and isinstance(result.content, tuple):
            yield self._output(id, shown_parts(result.content, shown_file))
        else:
            yield self._output(id, result.content)

    def _conclusion(self, state: RunState[Any]) -> Chunks:
        yield from self._news(state)
        if state.error:
            yield from self._failure()
            return
        steps = [step for step in state.steps if isinstance(step, ApproveStep)]
        approvable = self._answer.approvable
        waits = [Wait(call_id_of(self._run_id, step), step, is_for_the_browser(step, approvable)) for step in steps]
        yield from self._ending(waits, state.turns[-1].finish_reason if state.turns else "other")

    def _last_turn_among(self, ids: Collection[str]) -> int:
        """The last turn that made one of these calls."""
        turns = enumerate(self._answer.state.turns, 1)
        made = [(number, call_id(self._run_id, number, call.id)) for number, turn in turns for call in calls_in(turn)]
        return max((number for number, id in made if id in ids), default=0)

    def _call_id(self, providers_id: str) -> str:
        return call_id(self._run_id, self._turn, providers_id)

    def _id(self, name: str) -> str:
        return f"{self._answer.id}/{self._turn}/{name}"

    @abstractmethod
    def _opening(self) -> Chunks: ...

    @abstractmethod
    def _next_turn(self, turn: int) -> Chunks: ...

    @abstractmethod
    def _turn_chunks(self, event: TurnEvent) -> Chunks: ...

    @abstractmethod
    def _whole_turn(self, turn: TurnResult) -> Chunks: ...

    @abstractmethod
    def _lone_call(self, id: str, call: ToolCall) -> Chunks:
        """A call that belongs to none of the run's own turns."""

    @abstractmethod
    def _progress(self, id: str, data: JSON) -> JSON: ...

    @abstractmethod
    def _output(self, id: str, output: JSON) -> JSON: ...

    def _error(self, id: str, text: str) -> JSON:
        return self._output(id, text)

    @abstractmethod
    def _ending(self, waits: list[Wait], finish_reason: str) -> Chunks: ...


_BLOCK_EVENTS: dict[type, tuple[Any, Any, Any]] = {
    Text: (values.TextStartEvent, values.TextDeltaEvent, values.TextEndEvent),
    values.ReasoningPart: (values.ReasoningStartEvent, values.ReasoningDeltaEvent, values.ReasoningEndEvent),
}


def _events_of(turn: TurnResult) -> Iterator[TurnEvent]:
    """Those that an encoder does not take from the whole turn."""
    for number, part in enumerate(turn.message.content):
        if isinstance(part, Text | values.ReasoningPart) and part.text:
            start, delta, end = _BLOCK_EVENTS[type(part)]
            yield from (start(str(number)), delta(str(number), part.text), end(str(number)))
        elif isinstance(part, HostedToolCall):
            yield values.HostedToolCallEvent(part)
        elif isinstance(part, values.HostedToolResult):
            yield values.HostedToolResultEvent(part)


def _records(run_id: str | None, state: RunState[Any]) -> Iterator[tuple[str, ToolCall, CallRecord]]:
    """Each of the run's own calls, with the browser's id of it and how far it has got."""
    for turn, round in enumerate(rounds_of(state), 1):
        for position, record in enumerate(round.records):
            call = keyed_call(state, turn, position)
            yield call_id(run_id, turn, call.id), call, record


def calls_in(turn: TurnResult) -> list[ToolCall | HostedToolCall]:
    return [part for part in turn.message.content if isinstance(part, ToolCall | HostedToolCall)]


def without(mapping: Mapping[str, str], key: str) -> dict[str, str]:
    return {name: value for name, value in mapping.items() if name != key}


def shown_parts(content: Iterable[values.Part], as_file: Callable[[Media], JSON]) -> list[JSON]:
    parts = [part for part in content if isinstance(part, Text | Media)]
    return [{"type": "text", "text": part.text} if isinstance(part, Text) else as_file(part) for part in parts]


def shown_file(media: Media) -> dict[str, str]:
    url = media.url or f"data:{media.media_type};base64,{base64.b64encode(media.data or b'').decode()}"
    return {"type": "file", "mediaType": media.media_type, "url": url}


def shown_sources(message: Message) -> list[dict[str, str]]:
    """The `url` and `title` of each source, once. A page would put the URL in a link, so it must be a web address."""
    sources: dict[str, dict[str, str]] = {}
    for part in [part for part in message.content if isinstance(part, Citation)]:
        title = part.title or part.url or f"Document {(part.document or 0) + 1}"
        link = {"url": part.url} if part.url and part.url.lower().startswith(("http://", "https://")) else {}
        sources.setdefault(part.url or title, {"title": title, **link})
    return list(sources.values())
