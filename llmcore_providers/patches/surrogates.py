"""Halves of characters, as left by cutting UTF-16 text or by reading a file name that is not UTF-8."""

from typing import Any

import attrs

from llmcore import Request, Text, ToolCall, ToolResult
from llmcore.provider import Context, Patch, mend_text

_NEVER_SENT = ("metadata", "flags")


def _sent_fields(value: Any) -> list[str]:
    return [field.name for field in attrs.fields(type(value)) if field.name not in _NEVER_SENT]


def _is_broken(value: Any) -> bool:
    kind = type(value)
    if kind is ToolCall or kind is ToolResult:
        value = (value.id, value.name, value.input if kind is ToolCall else value.content)
    elif isinstance(value, str):
        return mend_text(value) is not value
    elif isinstance(value, dict):
        value = (*value, *value.values())
    elif not isinstance(value, list | tuple):
        return attrs.has(kind) and _is_broken([getattr(value, name) for name in _sent_fields(value)])
    for item in value:
        if item is not None and not (type(item) is str and item.isascii()) and _is_broken(item):
            return True
    return False


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return mend_text(value)
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    if attrs.has(type(value)):
        return attrs.evolve(value, **{name: _mended(getattr(value, name)) for name in _sent_fields(value)})
    return value


def _mend_request(request: Request, context: Context) -> Request:
    content = [part.text if type(part) is Text else part for message in request.messages for part in message.content]
    broken = _is_broken([request.system, request.tools, request.stop, request.output, *content])
    return _mended(request) if broken else request


SANITIZE = Patch.request(
    "prompt.sanitize-surrogates",
    reason="Half of a surrogate pair cannot be sent as UTF-8, so it becomes U+FFFD.",
    apply=_mend_request,
    order=100,
)
