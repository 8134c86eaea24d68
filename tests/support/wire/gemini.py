"""Responses on the Gemini protocol."""

import json

from llmcore_providers.google import Google

from . import Calls, Says, Thinks

CONTENT_TYPE = "text/event-stream"

_FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "content-filter": "SAFETY"}
_DAILY_QUOTA = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}
_ERRORS = {
    "authentication": (401, "UNAUTHENTICATED", ""),
    "invalid": (400, "INVALID_ARGUMENT", ""),
    "overflow": (400, "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed. "),
    "rate-limit": (429, "RESOURCE_EXHAUSTED", ""),
    "quota": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. "),
    "overloaded": (503, "UNAVAILABLE", ""),
}


def model(**deployment):
    return Google.configure(**{"api_key": "test-key-not-real", **deployment}).model("gemini-3-flash-preview")


def frame(event):
    return f"data: {json.dumps(event)}\n\n".encode()


def chunk(*parts, **candidate):
    """A native event that holds these parts."""
    return {
        "candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}],
        "modelVersion": "gemini-3-flash-preview",
        "responseId": "response-1",
    }


def frames(*blocks, finish="stop", usage=(10, 5)):
    events = [chunk(part) for block in blocks for part in _parts(block)]
    counts = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1], "totalTokenCount": sum(usage)}
    events.append(chunk({"text": ""}, finishReason=_FINISH[finish]) | {"usageMetadata": counts})
    return [frame(event) for event in events]


def _parts(block):
    match block:
        case Says(pieces):
            return [{"text": piece} for piece in pieces]
        case Thinks(pieces, signature):
            thoughts = [{"text": piece, "thought": True} for piece in pieces] or [{"text": "", "thought": True}]
            return [*thoughts[:-1], thoughts[-1] | {"thoughtSignature": signature}]
        case Calls(id, name, pieces):
            return [{"functionCall": call} for call in _call(id, name, "".join(pieces))]


def _call(id, name, text):
    """Arguments are never text on this protocol, so broken ones become a streamed string that is left unfinished."""
    try:
        return [{"id": id, "name": name, "args": json.loads(text or "{}")}]
    except ValueError:
        piece = {"jsonPath": "$.unfinished", "stringValue": text, "willContinue": True}
        return [{"id": id, "name": name, "willContinue": True}, {"partialArgs": [piece], "willContinue": True}]


def _error(kind, message):
    code, status, wording = _ERRORS[kind]
    details = {"details": [_DAILY_QUOTA]} if kind == "quota" else {}
    return {"error": {"code": code, "message": wording + message, "status": status, **details}}


def error_frame(kind, message):
    return frame(_error(kind, message))


def error_response(kind, message):
    return _ERRORS[kind][0], {"content-type": "application/json"}, json.dumps(_error(kind, message)).encode()


UNKNOWN_FRAME = frame(chunk({"hologram": {"frames": 3}}) | {"novelty": True})
WRONG_TYPE_FRAME = frame(chunk({"text": 5}))
MALFORMED_FRAME = b'data: {"candidates": [{"content": oops\n\n'
