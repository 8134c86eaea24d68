"""Responses as OpenAI's Responses API streams them."""

import json

from . import Calls, Says, Thinks

CONTENT_TYPE = "text/event-stream"

_ERRORS = {
    "authentication": (401, "invalid_request_error", "invalid_api_key", ""),
    "invalid": (400, "invalid_request_error", "invalid_prompt", ""),
    "overflow": (400, "invalid_request_error", "context_length_exceeded", "Your input exceeds the context window. "),
    "rate-limit": (429, "requests", "rate_limit_exceeded", ""),
    "quota": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota. "),
    "overloaded": (503, "server_error", "server_error", ""),
}
_INCOMPLETE = {"length": "max_output_tokens", "content-filter": "content_filter"}


def model(**deployment):
    from llmcore_providers.openai import OpenAI

    return OpenAI.configure(**{"api_key": "not-a-real-key", **deployment}).responses("gpt-5-mini")


def frame(event):
    data = json.dumps(event, ensure_ascii=False).encode(errors="backslashreplace")
    return b"event: %s\ndata: %s\n\n" % (event.get("type", "message").encode(), data)


def frames(*blocks, finish="stop", usage=(10, 5)):
    response = {"id": "resp_1", "object": "response", "model": "gpt-5-mini", "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": response}]
    output = []
    for index, block in enumerate(blocks):
        started, delta_type, finished = _item(block, index)
        about = {"output_index": index, "item_id": started["id"]}
        output.append(started | finished)
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": started},
            *({"type": f"response.{delta_type}.delta", **about, "delta": piece} for piece in block.pieces),
            {"type": "response.output_item.done", "output_index": index, "item": output[-1]},
        ]
    status = "incomplete" if finish in _INCOMPLETE else "completed"
    ending = {
        "status": status,
        "output": output,
        "incomplete_details": {"reason": _INCOMPLETE[finish]} if finish in _INCOMPLETE else None,
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)},
    }
    return [frame(event) for event in (*events, {"type": f"response.{status}", "response": response | ending})]


def _item(block, index):
    """An item as it starts, the type of its deltas, and what it has gained when it is done."""
    whole = "".join(block.pieces)
    match block:
        case Says():
            started = {"type": "message", "id": f"msg_{index}", "role": "assistant", "content": []}
            return started, "output_text", {"content": [{"type": "output_text", "text": whole, "annotations": []}]}
        case Thinks():
            finished = {"summary": [{"type": "summary_text", "text": whole}], "encrypted_content": block.signature}
            return {"type": "reasoning", "id": f"rs_{index}", "summary": []}, "reasoning_summary_text", finished
        case Calls():
            started = {"type": "function_call", "id": f"fc_{index}", "call_id": block.id, "name": block.name}
            return started | {"arguments": ""}, "function_call_arguments", {"arguments": whole}


def _error(kind, message):
    _, type, code, wording = _ERRORS[kind]
    return {"type": type, "code": code, "message": wording + message, "param": None}


def error_frame(kind, message):
    return frame({"type": "error", "error": _error(kind, message)})


def error_response(kind, message):
    body = json.dumps({"error": _error(kind, message)}).encode()
    return _ERRORS[kind][0], {"content-type": "application/json"}, body


UNKNOWN_FRAME = frame({"type": "response.novelty.delta", "output_index": 0, "delta": {"new": True}})
WRONG_TYPE_FRAME = frame({"type": "response.output_text.delta", "output_index": 0, "delta": 7})
MALFORMED_FRAME = b'event: response.output_text.delta\ndata: {"type": "response.output_text.delta", "delta": \n\n'
