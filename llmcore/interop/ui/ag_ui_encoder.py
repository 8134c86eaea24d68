"""Writing the events of AG-UI, and the messages that a page makes of them."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self, assert_never

from llmcore.values import JSON, HostedToolCall, Media, Message, Text, ToolCall, TurnEvent, TurnResult
from llmcore.values.requests import CONVERSATION_ID
from llmcore.values.strict_json import as_text, json_or_text

from .encoders import FAILED, Chunks
from .ids import approval_id
from .sent import Sent
from .showing import Answer, ChatEncoder, Wait, calls_in, shown_file, shown_parts, shown_sources, without

_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_ENDS: dict[str | None, tuple[str, tuple[str, ...]]] = {
    "text": ("messageId", ("TEXT_MESSAGE_END",)),
    "reasoning": ("messageId", ("REASONING_MESSAGE_END", "REASONING_END")),
    "call": ("toolCallId", ("TOOL_CALL_END",)),
}


class AgUiEncoder(ChatEncoder):
    """A turn is a step, with one reasoning message and one assistant message.

    The protocol takes something back only by a snapshot of all the messages, so this keeps the ones that stand.
    """

    def __init__(self, answer: Answer, sent: Sent | None) -> None:
        super().__init__(answer, sent)
        self._ids = {"threadId": answer.state.request.metadata.get(CONVERSATION_ID, answer.id), "runId": answer.id}
        page = list(sent.body["messages"].items()) if sent else []
        if sent:
            self._ids = {name: sent.body[name].value for name in self._ids}
        asked_at = max((at for at, each in enumerate(page) if each["role"].value == "user"), default=0)
        made = {call["id"].of(str) for each in page[asked_at:] for call in each["toolCalls"].items()}
        self._turn, self._known = self._last_turn_among(made), frozenset(made)
        self._unanswered = frozenset(made - {each["toolCallId"].optional_text() for each in page})
        unsaid = f"{answer.id}/{self._turn + 1}/"  # What begins so is left from a turn that broke off.
        self._page_ids = [each["id"].optional_text() for each in page]
        kept = [each for each in page if not each["id"].optional_text().startswith(unsaid)]
        self._standing: tuple[Any, ...] = tuple(each.value for each in kept if each["role"].value != "activity")
        self._has_leftovers = len(kept) < len(page)
        self._early: tuple[JSON, ...] | None = None  # The results of the turn in hand, which stand once it is whole.
        self._arguments: Mapping[str, str] = {}  # What the browser was sent, by the provider's id of the call.
        self._open: Mapping[str, str] = {}  # "text", "reasoning" or "call", by the browser's id.
        self._has_whole_chat = False

    def on_page(self, before: Callable[[], list[JSON]]) -> Self:
        blank = type(self)(self._answer, None)
        blank._ids, blank._page_ids, blank._standing = self._ids, self._page_ids, tuple(before())
        whole, _ = blank.catch_up(self._answer.state)
        whole._has_whole_chat, whole._in_step = True, False
        return whole

    def messages(self) -> list[dict[str, JSON]]:
        after, state = copy(self), self._answer.state
        list(after._conclusion(state) if state.stop_reason else after._news(state))
        return list(after._standing)

    @staticmethod
    def user_message(message: Message) -> dict[str, JSON]:
        parts = shown_parts(message.content, _user_file)
        is_plain = [type(part) for part in message.content] == [Text]
        return {"id": message.id, "role": "user", "content": message.text if is_plain else parts}

    def _opening(self) -> Chunks:
        yield {"type": "RUN_STARTED", **self._ids}
        if self._has_leftovers or self._has_whole_chat:
            void = f"{self._answer.id}/{self._turn + 1}/reasoning"
            yield self._snapshot(void if void in self._page_ids else None)

    def _next_turn(self, turn: int) -> Chunks:
        yield from self._end_step()
        self._turn, self._arguments, self._early, self._in_step = turn, {}, (), True
        yield {"type": "STEP_STARTED", "stepName": f"turn {turn}"}

    def _turn_chunks(self, event: TurnEvent) -> Chunks:
        match event.type:
            case "text-delta":
                if event.text:
                    yield from self._begin("text")
                    yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._id("text"), "delta": event.text}
            case "reasoning-delta":
                if event.text:
                    yield from self._begin("reasoning")
                    yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": self._id("reasoning"), "delta": event.text}
            case "reasoning-end":
                yield from self._end(self._id("reasoning"))
            case "tool-input-start":
                yield self._begin_call(event.id, event.name)
            case "tool-input-delta":
                yield self._more_arguments(event.id, event.text)
            case "hosted-tool-call":
                yield from self._call(event.call)
            case "hosted-tool-result":
                yield from self._result(self._call_id(event.result.id), event.result)
            case "restart":
                yield from self._end(*self._open)
                self._unanswered, self._arguments, self._early = frozenset(), {}, ()
                yield self._snapshot(void=self._id("reasoning"))
            case "text-start" | "text-end" | "reasoning-start" | "tool-input-end":
                pass
            case "tool-call" | "citation" | "media" | "usage" | "finish":
                pass  # What these say is sent when the turn is whole, or not at all.
            case _:
                assert_never(event)

    def _whole_turn(self, turn: TurnResult) -> Chunks:
        for call in turn.tool_calls:
            yield from self._call(call)
        yield from self._end(*self._open)
        self._standing += (*self._messages_of(turn), *(self._early or ()))
        self._early = None
        # A call was cut off, or its host streamed other arguments than the final ones, which are what gets approved.
        streamed = {id: json_or_text(text) for id, text in self._arguments.items()}
        if streamed != {call.id: call.input for call in calls_in(turn)}:
            yield self._snapshot()
        if sources := shown_sources(turn.message):
            yield self._lasting(self._id("sources"), "sources", {"sources": sources})
        if files := [shown_file(part) for part in turn.message.content if isinstance(part, Media)]:
            yield self._lasting(self._id("files"), "files", {"files": files})

    def _messages_of(self, turn: TurnResult) -> Chunks:
        if turn.reasoning:
            yield {"id": self._id("reasoning"), "role": "reasoning", "content": turn.reasoning}
        made = [_function_call(self._call_id(call.id), call) for call in calls_in(turn)]
        if said := {name: value for name, value in (("content", turn.text), ("toolCalls", made)) if value}:
            yield {"id": self._id("text"), "role": "assistant", **said}

    def _snapshot(self, void: str | None = None) -> JSON:
        """A client keeps its reasoning messages unless the snapshot has one, so the `void` one is sent blank."""
        blank = [{"id": void, "role": "reasoning", "content": ""}] if void else []
        # It also keeps its activities, which it does not send, unless the snapshot has one.
        messages = [each for each in self._standing if self._has_whole_chat or each["role"] != "activity"]
        return {"type": "MESSAGES_SNAPSHOT", "messages": [*messages, *blank]}

    def _ending(self, waits: list[Wait], finish_reason: str) -> Chunks:
        yield from self._end(*self._open)
        for wait in waits:
            if wait.id not in self._unanswered:
                yield from self._sub_agents_call(wait.id, wait.step.call)
            if not wait.is_the_browsers:
                yield self._lasting(f"{wait.id}-waiting", "waiting", {"toolCallId": wait.id})
        yield from self._end_step()
        yield {
            "type": "RUN_FINISHED",
            **self._ids,
            "outcome": _outcome([wait for wait in waits if wait.is_the_browsers]),
        }

    def _lone_call(self, id: str, call: ToolCall) -> Chunks:
        self._standing += ({"id": f"{id}-message", "role": "assistant", "toolCalls": [_function_call(id, call)]},)
        yield {
            "type": "TOOL_CALL_START",
            "toolCallId": id,
            "toolCallName": call.name,
            "parentMessageId": f"{id}-message",
        }
        yield {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": as_text(call.input)}
        yield {"type": "TOOL_CALL_END", "toolCallId": id}

    def _failure(self) -> Chunks:
        yield from self._end(*self._open)
        yield {"type": "RUN_ERROR", "message": FAILED}

    def _call(self, call: ToolCall | HostedToolCall) -> Chunks:
        if call.id not in self._arguments:
            yield self._begin_call(call.id, call.name)
        if not self._arguments[call.id]:
            yield self._more_arguments(call.id, as_text(call.input))
        yield from self._end(id := self._call_id(call.id))
        self._unanswered |= {id}

    def _begin_call(self, providers_id: str, name: str) -> JSON:
        id = self._call_id(providers_id)
        self._open, self._arguments = {**self._open, id: "call"}, {**self._arguments, providers_id: ""}
        return {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, "parentMessageId": self._id("text")}

    def _more_arguments(self, providers_id: str, text: str) -> JSON:
        self._arguments = {**self._arguments, providers_id: self._arguments[providers_id] + text}
        return {"type": "TOOL_CALL_ARGS", "toolCallId": self._call_id(providers_id), "delta": text}

    def _progress(self, id: str, data: JSON) -> JSON:
        return _activity(f"{id}-progress", "progress", {"toolCallId": id, "data": data})

    def _output(self, id: str, output: JSON) -> JSON:
        fields = {"role": "tool", "toolCallId": id, "content": as_text(output)}
        if self._early is None:
            self._standing += ({"id": f"{id}-result", **fields},)
        else:
            self._early += ({"id": f"{id}-result", **fields},)
        return {"type": "TOOL_CALL_RESULT", "messageId": f"{id}-result", **fields}

    def _lasting(self, id: str, kind: str, content: JSON) -> JSON:
        self._standing += ({"id": id, "role": "activity", "activityType": kind, "content": content},)
        return _activity(id, kind, content)

    def _begin(self, kind: str) -> Chunks:
        if (id := self._id(kind)) in self._open:
            return
        self._open = {**self._open, id: kind}
        if kind == "text":
            yield {"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}
        else:
            yield {"type": "REASONING_START", "messageId": id}
            yield {"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}

    def _end(self, *ids: str) -> Chunks:
        for id in ids:
            field, types = _ENDS.get(self._open.get(id), ("", ()))
            yield from ({"type": type, field: id} for type in types)
            self._open = without(self._open, id)

    def _end_step(self) -> Chunks:
        if self._in_step:
            yield {"type": "STEP_FINISHED", "stepName": f"turn {self._turn}"}


def _outcome(waits: list[Wait]) -> JSON:
    interrupts = [
        {"id": approval_id(step), "reason": "tool_call", "toolCallId": id, "responseSchema": _ANSWER_SCHEMA}
        for id, step, _ in waits
        if step.waits_for == "approval"
    ]
    if interrupts:
        return {"type": "interrupt", "interrupts": interrupts}
    return {"type": "success", "pendingToolCallIds": [wait.id for wait in waits]}


def _function_call(id: str, call: ToolCall | HostedToolCall) -> JSON:
    return {"id": id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.input)}}


def _user_file(part: Media) -> JSON:
    kind, url = part.media_type.partition("/")[0], shown_file(part)["url"]
    source = {"type": "url", "value": url} if part.url else {"type": "data", "value": url.partition(",")[2]}
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {**source, "mimeType": part.media_type},
        **({"metadata": {"filename": part.filename}} if part.filename else {}),
    }


def _activity(id: str, kind: str, content: JSON) -> JSON:
    return {"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": kind, "content": content}
