import json

from llmcore_providers.anthropic import Anthropic
from tests.support.wire import Calls, Says, Thinks

CONTENT_TYPE = "text/event-stream"

_FINISH = {"stop": "end_turn", "length": "max_tokens", "content-filter": "refusal"}
_ERRORS = {
    "authentication": (401, "authentication_error", ""),
    "invalid": (400, "invalid_request_error", ""),
    "overflow": (400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum. "),
    "rate-limit": (429, "rate_limit_error", ""),
    "quota": (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API. "),
    "overloaded": (529, "overloaded_error", ""),
}


def model(**deployment):
    deployment = {"api_key": "test-key-not-real", "base_url": "http://127.0.0.1:9/v1", **deployment}
    return Anthropic.configure(**deployment).model("claude-haiku-4-5")


def frame(event):
    text = f"event: {event.get('type')}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n"
    # Half of a surrogate pair can only be sent as an escape.
    return text.encode(errors="backslashreplace")


def start(**fields):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": []}
    return {"type": "message_start", "message": {**message, "stop_reason": None, **fields}}


def block(index, content, *deltas, **ending):
    return [
        {"type": "content_block_start", "index": index, "content_block": content},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **ending},
    ]


def end(stop_reason, usage=None, **changes):
    delta = {"stop_reason": stop_reason, "stop_sequence": None, **changes}
    return [{"type": "message_delta", "delta": delta, "usage": usage or {"output_tokens": 5}}, {"type": "message_stop"}]


def content(piece):
    """The arguments of `block`, after its index, for `Says`, `Thinks` or `Calls`."""
    match piece:
        case Says(pieces):
            return [{"type": "text", "text": ""}, *({"type": "text_delta", "text": text} for text in pieces)]
        case Thinks(pieces, signature):
            return [
                {"type": "thinking", "thinking": "", "signature": ""},
                *({"type": "thinking_delta", "thinking": text} for text in pieces),
                {"type": "signature_delta", "signature": signature},
            ]
        case Calls(id, name, pieces):
            call = {"type": "tool_use", "id": id, "name": name, "input": {}}
            return [call, *({"type": "input_json_delta", "partial_json": text} for text in pieces)]


def frames(*blocks, finish="stop", usage=(10, 5)):
    events = [start(usage={"input_tokens": usage[0], "output_tokens": 1})]
    for index, piece in enumerate(blocks):
        events += block(index, *content(piece))
    calls = any(isinstance(piece, Calls) for piece in blocks)
    events += end("tool_use" if calls and finish == "stop" else _FINISH[finish], {"output_tokens": usage[1]})
    return list(map(frame, events))


def _error(kind, message):
    status, type, wording = _ERRORS[kind]
    return status, {"type": "error", "error": {"type": type, "message": wording + message}}


def error_frame(kind, message):
    return frame(_error(kind, message)[1])


def error_response(kind, message):
    status, body = _error(kind, message)
    return status, {"content-type": "application/json"}, json.dumps(body).encode()


UNKNOWN_FRAME = frame({"type": "novelty", "novelty": {"level": 3}})
WRONG_TYPE_FRAME = frame({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": 5}})
MALFORMED_FRAME = b'event: content_block_delta\ndata: {"type": "content_block_delta", "delta": oops\n\n'
