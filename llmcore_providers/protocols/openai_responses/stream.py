"""Reading the events of a response.

Each output item becomes one block, or one for each part of a reasoning summary. Deltas give its content as it is
made; the finished item gives what the provider wants back, and the content too if no delta did.
"""

from collections.abc import Callable, Hashable, Iterable

from llmcore import (
    JSON,
    Billing,
    Citation,
    CitationEvent,
    FinishReason,
    HostedToolCallEvent,
    HostedToolResult,
    HostedToolResultEvent,
    JSONObject,
    ToolDefinition,
    TurnEvent,
)
from llmcore.provider import Context, EventWriter, Frame, StreamError, TextBuffer, json_frame, mend_json, mend_text
from llmcore_providers._toolkit.content import checked, without
from llmcore_providers.protocols.billing import name_at
from llmcore_providers.protocols.endings import broken_off, is_broken_off

from .billing import billing, read_usage
from .calls import APPROVAL_REQUEST, more_text, own_arguments, own_tool_for
from .hosted import hosted_events
from .items import as_input, kept, present
from .native import AnyItem
from .server_state import whereabouts

_CUT_SHORT: dict[str | None, FinishReason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "content-filter",
}
_SAID, _THOUGHT = (None, "output_text", "text", "refusal"), ("reasoning_text", "summary_text")
_OPENING = "opening"  # The key of reasoning that was never streamed. It is read last, but goes back first.


class ResponsesState(EventWriter):
    """What has been read of one response. Items go by their `output_index`, or by id where a server sends none."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.announced: dict[Hashable, str] = {}
        self.streamed: dict[Hashable, str] = {}
        self.ended_items: set[Hashable] = set()
        self.arguments: dict[Hashable, TextBuffer] = {}
        self.own_tools: dict[Hashable, ToolDefinition] = {}  # The tool of each local call that is not a function's.
        self.reasoning_place: object = None  # Which part of which item the last reasoning was from.
        self.silent_reasoning: Hashable = None  # An item that is announced, but has no block yet.
        self.unsealed: dict[Hashable, str] = {}  # The ids of reasoning that finished without its encrypted form.
        self.commentary: set[Hashable] = set()  # Messages announced as such, whose text has not begun.
        self.text_length = 0
        self.refused = False
        self.broken_off: str | None = None
        self.open_hosted_call = ""
        self.final_response: JSONObject = {}

    def billing(self) -> Billing:
        """What the response says of its price."""
        return billing(self, self.final_response)

    def finish(self) -> list[TurnEvent]:
        """The turn's last events."""
        if self.broken_off:
            raise broken_off(self.broken_off)
        return super().finish()


def parse(frame: Frame) -> JSON:
    """The event in a frame. Some servers end with Chat's `[DONE]`, which says nothing here."""
    return None if frame.data.startswith("[DONE]") else json_frame(frame)


def step(state: ResponsesState, event: JSONObject) -> list[TurnEvent]:
    """Advance by one native event."""
    if read := _READERS.get(event.get("type")):
        read(state, event)
    return state.take()


def _key(event: JSONObject) -> Hashable:
    index: int | None = event.get("output_index")
    return (event.get("item_id") or _id(event.get("item"))) if index is None else index


def _id(item: JSON) -> Hashable:
    return (item.get("id") or item.get("call_id")) if isinstance(item, dict) else None


def _text_delta(state: ResponsesState, event: JSONObject) -> None:
    if delta := event["delta"]:
        state.streamed[key := _key(event)] = "message"
        if state.commentary and key in state.commentary:
            state.commentary.remove(key)
            state.begin_commentary(key)
        state.text(key, delta)


def _refusal_delta(state: ResponsesState, event: JSONObject) -> None:
    state.refused = True
    _text_delta(state, event)


def _reasoning_delta(state: ResponsesState, event: JSONObject) -> None:
    if delta := event["delta"]:
        state.streamed[key := _key(event)] = "reasoning"
        state.silent_reasoning = None
        _reason(state, key, (event["type"], event.get("summary_index")), delta)


def _reason(state: ResponsesState, key: Hashable, part: object, text: str) -> None:
    """Each part of a summary is a block of its own. The last of them gets the item, which goes back for them all."""
    if text and state.reasoning_place != (key, part):
        state.reasoning_place = key, part
        state.end(key)
    state.reasoning(key, text)


def _arguments_delta(state: ResponsesState, event: JSONObject) -> None:
    if delta := event["delta"]:
        state.tool_input(key := _key(event), delta)
        state.arguments[key].add(delta)


def _custom_input_delta(state: ResponsesState, event: JSONObject) -> None:
    if event["delta"] and _key(event) in state.own_tools:
        _arguments_delta(state, {**event, "delta": more_text(event["delta"])})


def _complete_arguments(state: ResponsesState, key: Hashable, whole: str | None) -> None:
    """Add what the deltas left out: some servers send none, or only the placeholder `{}`."""
    if whole and key in state.arguments and key not in state.ended_items:
        sent, whole = mend_text(str(state.arguments[key])), mend_text(whole)
        if not whole.startswith(sent):
            sent = sent.removeprefix("{}")
        if whole.startswith(sent):
            state.tool_input(key, whole[len(sent) :])
            state.arguments[key].add(whole[len(sent) :])


def _item_event(state: ResponsesState, event: JSONObject) -> None:
    item = checked(event["item"], AnyItem, "output item")
    key = _key(event)
    if event["type"] == "response.output_item.done":
        # Its deltas may have named it by id, or not at all.
        names = (name for name in (key, _id(item), None) if state.streamed.get(name) == item["type"])
        _finish_item(state, next(names, key), item)
        return
    if item["type"] == "function_call" and state.is_calling(key, item.get("call_id") or item.get("id"), item["name"]):
        return
    # A server that does not count its items may announce the next one under the same index.
    state.ended_items.discard(key)
    _start_item(state, key, item)


def _start_item(state: ResponsesState, key: Hashable, item: JSONObject) -> None:
    # Reasoning that is finished only after the next item has begun must still come before it, or it cannot go back.
    if item["type"] != "reasoning" and state.silent_reasoning not in (None, key):
        state.keep(state.silent_reasoning, "reasoning")
    state.silent_reasoning = key if item["type"] == "reasoning" else None
    state.announced[key] = item["type"]
    state.commentary.discard(key)
    if item["type"] == "message" and item.get("phase") == "commentary":
        state.commentary.add(key)
    elif item["type"] == "function_call":
        state.tool(key, item.get("call_id") or item.get("id"), item["name"])
        state.arguments[key] = TextBuffer()
    elif item["type"] == APPROVAL_REQUEST:
        state.tool(key, item["id"], item["name"])
        state.ask_approval(key)
        state.keep(key, "tool-input", server_label=mend_text(item["server_label"]), name=mend_text(item["name"]))
        state.arguments[key] = TextBuffer()
    elif tool := own_tool_for(item, state.context):
        state.tool(key, item.get("call_id") or item.get("id"), tool.name)
        state.arguments[key], state.own_tools[key] = TextBuffer(), tool
        _complete_arguments(state, key, own_arguments({"type": item["type"], "status": "in_progress"}, tool))


def _finish_item(state: ResponsesState, key: Hashable, item: JSONObject) -> None:
    if key in state.ended_items:
        return
    kind = item["type"]
    if state.announced.get(key) != kind:
        _start_item(state, key, item)
    if kind == "message":
        _finish_message(state, key, item)
    elif kind in ("function_call", APPROVAL_REQUEST):
        _complete_arguments(state, key, item.get("arguments"))
        state.keep(key, "tool-input", **kept(item, "id", "namespace", "caller", "thought_signature"))
    elif tool := state.own_tools.pop(key, None):
        _complete_arguments(state, key, own_arguments(item, tool))
        state.keep(key, "tool-input", **kept(item, "type", "id", "namespace", "caller"))
    elif kind == "reasoning":
        state.silent_reasoning = None
        if key not in state.streamed:
            for position, piece in enumerate((*(item.get("summary") or ()), *(item.get("content") or ()))):
                _reason(state, key, position, piece.get("text") or "")
        state.keep(key, "reasoning", item=present(item, *as_input(item, "status")))
        if key == _OPENING:
            state.keep(key, "reasoning", opens=True)
        if item.get("id") and not item.get("encrypted_content"):
            state.unsealed[key] = item["id"]
    else:
        for event in hosted_events(mend_json(item), state.open_hosted_call, state.context):
            state.emit(event)
            if isinstance(event, HostedToolCallEvent | HostedToolResultEvent):
                state.open_hosted_call = event.call.id if event.type == "hosted-tool-call" else ""
    state.end(key)
    state.streamed.pop(key, None)
    state.ended_items.add(key)


def _finish_message(state: ResponsesState, key: Hashable, item: JSONObject) -> None:
    citations, unknown = [], []
    start = state.text_length
    for part in item.get("content") or ():
        if part.get("type") not in _SAID and (part["type"] in _THOUGHT or not part.get("text")):
            unknown.append(mend_json(part))
            continue
        text = part.get("text") or part.get("refusal") or ""
        state.refused |= part.get("type") == "refusal"
        if key not in state.streamed:
            state.text(key, text)
        citations += [_citation(note, state) for note in mend_json(part.get("annotations") or [])]
        state.text_length += len(mend_text(text))
    if key in state.streamed or state.text_length > start:
        state.keep(key, "text", **kept(item, "id", "phase"))
        state.open_hosted_call = ""
    state.end(key)
    for citation in citations:
        state.emit(CitationEvent(citation))
    for part in unknown:
        stamp = state.context.stamp(item={"type": "message", "role": "assistant", "content": [part]})
        state.emit(HostedToolResultEvent(HostedToolResult("", part["type"], part, provider_metadata=stamp)))


def _citation(note: JSONObject, state: ResponsesState) -> Citation:
    point = note.get("index")
    start, end = (note.get(edge, point) for edge in ("start_index", "end_index"))
    return Citation(
        note.get("url"),
        note.get("title") or note.get("filename"),
        start=None if start is None else state.text_length + start,
        end=None if end is None else state.text_length + end,
        provider_metadata=state.context.stamp(**present(note, "type", "file_id", "container_id")),
    )


def _identify(state: ResponsesState, event: JSONObject) -> None:
    state.response_id = event["response"].get("id") or state.response_id
    state.response_model = event["response"].get("model") or state.response_model
    state.service_tier = name_at(event["response"], "service_tier") or state.service_tier


def _end(state: ResponsesState, event: JSONObject) -> None:
    response = event["response"]
    # The event's name outranks the status, except that some servers call every ending "completed".
    status = event["type"].removeprefix("response.")
    if status in ("completed", "done"):
        status = response.get("status") or "completed"
    if status == "failed" or response.get("error"):
        raise StreamError({"error": response.get("error") or {"message": "the response failed, with no reason given"}})
    _identify(state, event)
    state.final_response = response
    state.opaque |= whereabouts(response, state.response_id, state.context)
    _finish_remaining(state, [checked(item, AnyItem, "output item") for item in response.get("output") or ()])
    _keep_late_seals(state, response.get("output") or ())
    if usage := response.get("usage"):
        state.usage(read_usage(usage))
    reason = (response.get("incomplete_details") or {}).get("reason")
    state.broken_off = next(filter(is_broken_off, (status, reason)), None)
    if status == "incomplete":
        state.opaque |= {"incomplete_reason": reason} if reason else {}
        state.stop(_CUT_SHORT.get(reason, "other"), status, cut_short=True)
    elif state.refused:
        state.stop("content-filter", status)
    else:
        # A turn that ends on an unanswered hosted call waits for something that only the caller could give.
        state.stop("other" if state.open_hosted_call else "stop", status)
    state.terminal = True


def _is_sealed(item: JSONObject) -> bool:
    return item["type"] == "reasoning" and bool(item.get("encrypted_content"))


def _keep_late_seals(state: ResponsesState, output: Iterable[JSONObject]) -> None:
    """Azure may give encrypted reasoning only in the final response. Its part has ended, so the message keeps it."""
    for position, item in enumerate(output):
        # Some gateways give the item another id there, and a seal is valid only with the id that it came with.
        id = item.get("id") if item.get("id") in state.unsealed.values() else state.unsealed.get(position)
        if id and _is_sealed(item):
            state.opaque.setdefault("late_seals", {})[mend_text(id)] = present(item, "id", "encrypted_content")


def _finish_remaining(state: ResponsesState, output: list[JSONObject]) -> None:
    """Read the items that only the final response completes, if its list lines up with what was streamed."""
    seen = state.streamed | state.announced
    if seen and "reasoning" not in seen.values() and output and _is_sealed(output[0]):
        _finish_item(state, _OPENING, output[0])
    by_position: dict[Hashable, JSONObject] = dict(enumerate(output))
    for final in (by_position, {_id(item): item for item in output}):
        if all(key in final and final[key]["type"] == kind for key, kind in seen.items()):
            for key, item in final.items():
                if not (item is output[0] and _OPENING in state.ended_items):
                    _finish_item(state, key, item)
            return
    # Even if it does not, calls or text cannot be repeats where the stream had none.
    missed = {"function_call": not state.arguments, "message": not (state.text_length or "message" in seen.values())}
    for position, item in enumerate(output):
        if missed.get(item["type"]):
            _finish_item(state, ("final", position), item)


def _error(_: ResponsesState, event: JSONObject) -> None:
    fields = without(event, "type", "sequence_number")
    if event.get("error"):
        raise StreamError(fields)
    if "type" in event:
        raise StreamError({"error": fields})


_READERS: dict[str | None, Callable[[ResponsesState, JSONObject], None]] = {
    "response.output_text.delta": _text_delta,
    "response.refusal.delta": _refusal_delta,
    "response.reasoning_summary_text.delta": _reasoning_delta,
    "response.reasoning_text.delta": _reasoning_delta,
    "response.reasoning.delta": _reasoning_delta,
    "response.function_call_arguments.delta": _arguments_delta,
    "response.custom_tool_call_input.delta": _custom_input_delta,
    "response.function_call_arguments.done": lambda state, event: _complete_arguments(
        state, _key(event), event.get("arguments")
    ),
    "response.output_item.added": _item_event,
    "response.output_item.done": _item_event,
    "response.created": _identify,
    "response.completed": _end,
    "response.incomplete": _end,
    "response.failed": _end,
    "response.done": _end,
    "error": _error,
    "response.error": _error,
    None: _error,  # Gateways send a bare error body.
}
