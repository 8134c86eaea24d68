"""Bedrock Converse responses, in AWS's binary event stream. A native event is `{event type: payload}`."""

import json
import struct
from zlib import crc32

from llmcore_providers.bedrock import Bedrock

from . import Calls, Thinks

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content-filter": "content_filtered"}
_ERRORS = {
    "authentication": (403, "AccessDeniedException", ""),
    "invalid": (400, "ValidationException", ""),
    "overflow": (400, "ValidationException", "Input is too long for requested model. "),
    "rate-limit": (429, "ThrottlingException", ""),
    "quota": (400, "ServiceQuotaExceededException", ""),
    "overloaded": (503, "ServiceUnavailableException", ""),
}


def model(**deployment):
    bedrock = Bedrock.configure(**{"api_key": "dummy-bedrock-key", "region": "us-east-1", **deployment})
    return bedrock.model("us.anthropic.claude-sonnet-4-5-20250929-v1:0")


def string_headers(headers):
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    return b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)


def prelude(length, headers_length):
    return _with_checksum(struct.pack(">II", length, headers_length))


def message(headers, payload):
    """One message with right checksums, from the bytes of its headers and payload."""
    return _with_checksum(prelude(16 + len(headers) + len(payload), len(headers)) + headers + payload)


def _with_checksum(data):
    return data + struct.pack(">I", crc32(data))


def _typed(kind, name, payload):
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return message(string_headers(headers), payload)


def frame(event):
    [(name, payload)] = event.items()
    # Characters go as they are, but half a surrogate pair can only be an escape.
    return _typed("event", name, json.dumps(payload, ensure_ascii=False).encode(errors="backslashreplace"))


def block(index, *deltas, start=None):
    """The events of one content block."""
    at = {"contentBlockIndex": index}
    head = [{"contentBlockStart": {**at, "start": start}}] if start else []
    return [*head, *({"contentBlockDelta": {**at, "delta": delta}} for delta in deltas), {"contentBlockStop": at}]


def _events(index, said):
    if isinstance(said, Calls):
        start = {"toolUse": {"toolUseId": said.id, "name": said.name}}
        return block(index, *({"toolUse": {"input": piece}} for piece in said.pieces), start=start)
    if isinstance(said, Thinks):
        deltas = [*({"text": piece} for piece in said.pieces), {"signature": said.signature}]
        return block(index, *({"reasoningContent": delta} for delta in deltas))
    return block(index, *({"text": piece} for piece in said.pieces))


def frames(*blocks, finish="stop", usage=(10, 5)):
    calling = finish == "stop" and any(isinstance(said, Calls) for said in blocks)
    counts = {"inputTokens": usage[0], "outputTokens": usage[1], "totalTokens": sum(usage)}
    events = [
        {"messageStart": {"role": "assistant"}},
        *(event for index, said in enumerate(blocks) for event in _events(index, said)),
        {"messageStop": {"stopReason": "tool_use" if calling else _STOP_REASONS[finish]}},
        {"metadata": {"usage": counts, "metrics": {"latencyMs": 100}}},
    ]
    return [frame(event) for event in events]


def error_frame(kind, message):
    _, name, wording = _ERRORS[kind]
    return _typed("exception", name[0].lower() + name[1:], json.dumps({"message": wording + message}).encode())


def error_response(kind, message):
    status, name, wording = _ERRORS[kind]
    headers = {"content-type": "application/json", "x-amzn-errortype": name}
    return status, headers, json.dumps({"message": wording + message}).encode()


UNKNOWN_FRAME = frame({"somethingNew": {"delta": 1}})
WRONG_TYPE_FRAME = frame({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": 7}}})
MALFORMED_FRAME = _typed("event", "contentBlockDelta", b'{"delta": {"text"')
