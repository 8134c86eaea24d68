"""Writing the UI message stream of Vercel's AI SDK, and the messages that a page makes of it."""

from collections.abc import Iterable, Mapping
from copy import copy
from itertools import takewhile
from typing import Any, ClassVar, assert_never

from llmcore.values import JSON, HostedToolCall, Media, Message, ToolCall, TurnEvent, TurnResult

from ..nodes import Node
from .encoders import FAILED, Chunks
from .ids import approval_id
from .sent import Sent
from .showing import TOOL_REFUSED, Answer, ChatEncoder, Wait, shown_file, shown_parts, shown_sources, without

_NEVER_MADE = "The model did not finish this call."


def calls_among(parts: Iterable[Node]) -> dict[str, Node]:
    return {part["toolCallId"].of(str): part for part in parts if part["toolCallId"].value is not None}


class VercelEncoder(ChatEncoder):
    """A turn is a step of the assistant's message, which a run that goes on adds to.

    The SDK hands the page each call that is not `providerExecuted`. So every call is marked so at first, and those that
    are the browser's are announced again at the end, when the stored state waits for them.
    """

    headers: ClassVar[Mapping[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}
    last_data = "[DONE]"

    _RESTART: ClassVar[list[JSON]] = [
        {"type": "data-restart", "data": {}},
        {"type": "finish-step"},
        {"type": "start-step"},
    ]

    def __init__(self, answer: Answer, sent: Sent | None) -> None:
        super().__init__(answer, sent)
        continued = [each for each in (sent.messages[-1:] if sent else ()) if each["role"].value == "assistant"]
        parts = [part for message in continued for part in message["parts"].items()]
        calls = calls_among(parts)
        after_the_calls = takewhile(lambda part: part["toolCallId"].value is None, reversed(parts))
        later_turns = sum(part["type"].value == "step-start" for part in after_the_calls)
        self._turn = min(self._last_turn_among(calls) + later_turns, len(answer.state.turns))
        self._unanswered = frozenset(id for id, part in calls.items() if not _is_settled(part))
        self._asked = {id for id, part in calls.items() if _is_asked(part)}
        self._known = frozenset(calls)
        self._decided = {id for id, part in calls.items() if part["state"].value == "approval-responded"}
        self._unfinished: Mapping[str, str] = {}  # The names of the calls whose arguments are not yet whole.
        self._blocks: Mapping[str, str] = {}  # The kinds of the open blocks, by the browser's id.

    def messages(self) -> list[dict[str, JSON]]:
        state = self._answer.state
        chunks = self.conclude(state) if state.stop_reason or state.error else copy(self)._news(state)
        parts = _parts(chunks)
        return [{"id": self._answer.id, "role": "assistant", "parts": parts}] if parts else []

    @staticmethod
    def user_message(message: Message) -> dict[str, JSON]:
        return {"id": message.id, "role": "user", "parts": shown_parts(message.content, _user_file)}

    def _opening(self) -> Chunks:
        yield {"type": "start", "messageId": self._answer.id}

    def _next_turn(self, turn: int) -> Chunks:
        yield from self._next_step()
        self._turn = turn

    def _turn_chunks(self, event: TurnEvent) -> Chunks:
        match event.type:
            case "text-delta" | "reasoning-delta":
                yield {"type": event.type, "id": self._id(event.id), "delta": event.text}
            case "text-start" | "reasoning-start":
                self._blocks = {**self._blocks, self._id(event.id): event.type.removesuffix("-start")}
                yield {"type": event.type, "id": self._id(event.id)}
            case "text-end" | "reasoning-end":
                self._blocks = without(self._blocks, self._id(event.id))
                yield {"type": event.type, "id": self._id(event.id)}
            case "tool-input-start":
                self._unfinished = {**self._unfinished, event.id: event.name}
                yield _about("tool-input-start", self._call_id(event.id), toolName=event.name)
            case "tool-input-delta":
                yield {"type": event.type, "toolCallId": self._call_id(event.id), "inputTextDelta": event.text}
            case "hosted-tool-call":
                yield self._call(event.call)
            case "hosted-tool-result":
                yield from self._result(self._call_id(event.result.id), event.result)
            case "restart":
                yield from self._end_blocks()
                self._unanswered = frozenset()
                yield from self._RESTART
            case "tool-input-end" | "tool-call" | "citation" | "media" | "usage" | "finish":
                pass  # What these say is sent when the turn is whole, or not at all.
            case _:
                assert_never(event)

    def _whole_turn(self, turn: TurnResult) -> Chunks:
        for number, source in enumerate(shown_sources(turn.message)):
            kind = {"type": "source-url"} if "url" in source else {"type": "source-document", "mediaType": "text/plain"}
            yield {**kind, "sourceId": self._id(f"source-{number}"), **source}
        yield from (shown_file(part) for part in turn.message.content if isinstance(part, Media))
        yield from map(self._call, turn.tool_calls)
        yield from self._end_blocks()

    def _ending(self, waits: list[Wait], finish_reason: str) -> Chunks:
        yield from self._end_blocks()
        waits = [wait for wait in waits if wait.id not in self._asked]
        for wait in [wait for wait in waits if wait.id in self._unanswered]:
            yield from self._question(wait)
        if of_sub_agents := [wait for wait in waits if wait.id not in self._unanswered]:
            # The SDK sends an approval once its step has no open call, and the call to the sub-agent stays open.
            yield from self._next_step()
            for wait in of_sub_agents:
                yield from self._sub_agents_call(wait.id, wait.step.call)
                yield from self._question(wait)
        yield from self._end_step()
        yield {"type": "finish", "finishReason": "other" if finish_reason == "pause" else finish_reason}

    def _question(self, wait: Wait) -> Chunks:
        id, call = wait.id, wait.step.call
        if not wait.is_the_browsers:
            yield {"type": "data-waiting", "id": id, "data": {"toolCallId": id}}
        elif wait.step.waits_for == "result":
            yield _about("tool-input-available", id, toolName=call.name, input=call.input, providerExecuted=False)
        else:
            yield {"type": "tool-approval-request", "approvalId": approval_id(wait.step), "toolCallId": id}

    def _failure(self) -> Chunks:
        yield from self._end_blocks()
        yield from (_about("tool-output-error", id, errorText=FAILED) for id in sorted(self._unanswered))
        yield {"type": "error", "errorText": FAILED}

    def _call(self, call: ToolCall | HostedToolCall) -> JSON:
        self._unfinished = without(self._unfinished, call.id)
        self._unanswered |= {id := self._call_id(call.id)}
        return _about("tool-input-available", id, toolName=call.name, input=call.input)

    def _lone_call(self, id: str, call: ToolCall) -> Chunks:
        yield _about("tool-input-available", id, toolName=call.name, input=call.input)

    def _progress(self, id: str, data: JSON) -> JSON:
        return {"type": "data-progress", "id": id, "data": data}

    def _output(self, id: str, output: JSON) -> JSON:
        return _about("tool-output-available", id, output=output)

    def _error(self, id: str, text: str) -> JSON:
        if text == TOOL_REFUSED and id in self._decided:  # The SDK's own check rejects a denial with no decision.
            return {"type": "tool-output-denied", "toolCallId": id}
        return _about("tool-output-error", id, errorText=text)

    def _end_blocks(self) -> Chunks:
        yield from ({"type": f"{kind}-end", "id": id} for id, kind in self._blocks.items())
        for id, name in self._unfinished.items():
            yield _about("tool-input-error", self._call_id(id), toolName=name, input=None, errorText=_NEVER_MADE)
        self._blocks = self._unfinished = {}

    def _next_step(self) -> Chunks:
        yield from self._end_step()
        self._in_step = True
        yield {"type": "start-step"}

    def _end_step(self) -> Chunks:
        if self._in_step:
            yield {"type": "finish-step"}


class Vercel7Encoder(VercelEncoder):
    """Version 7 can take a step back."""

    _RESTART: ClassVar[list[JSON]] = [{"type": "reset-step"}]


def _about(type: str, id: str, **fields: JSON) -> JSON:
    return {"type": type, "toolCallId": id, "providerExecuted": True, **fields}


def _is_settled(part: Node) -> bool:
    """An error may be only that of a response that failed, and a browser's own result has yet to be confirmed."""
    return bool(part["providerExecuted"].value) and part["state"].value in ("output-available", "output-denied")


def _is_asked(part: Node) -> bool:
    return not part["providerExecuted"].value or part["state"].value == "approval-requested"


def _user_file(part: Media) -> JSON:
    return shown_file(part) | ({"filename": part.filename} if part.filename else {})


def _parts(chunks: Iterable[Any]) -> list[JSON]:
    """What the SDK makes of the chunks of whole steps."""
    parts: dict[object, dict[str, JSON]] = {}
    for number, chunk in enumerate(chunks):
        kind, id = chunk["type"], chunk.get("toolCallId")
        fields = {name: value for name, value in chunk.items() if name not in ("type", "toolName")}
        match kind.split("-"):
            case ["start", "step"]:
                parts[number] = {"type": "step-start"}
            case [("text" | "reasoning") as block, "delta"]:
                parts[number] = {"type": block, "text": chunk["delta"], "state": "done"}
            case ["file" | "source" | "data", *_]:
                parts[number] = chunk
            case ["tool", "input", "available"]:
                parts[id] = {"type": f"tool-{chunk['toolName']}", "state": "input-available", **fields}
            case ["tool", "approval", "request"]:
                parts[id] |= {"state": "approval-requested", "approval": {"id": chunk["approvalId"]}}
            case ["tool", "output", _]:
                parts[id] |= {"state": kind.removeprefix("tool-"), **fields}
    return list(parts.values())
