"""Spellings of portable content that several protocols share."""

import base64
import json

from llmcore import JSON, JSONObject, Media, Text, ToolCall, ToolResult, UnsupportedCapabilityError
from llmcore.provider import Context


def json_text(value: JSON) -> str:
    """JSON as a model should read it: compact, with its characters unescaped."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def base64_text(data: bytes) -> str:
    """Bytes as they go into a JSON body."""
    return base64.b64encode(data).decode()


def media_url(media: Media) -> str:
    """The media's own URL, or else a data URL."""
    return media.url or f"data:{media.media_type};base64,{base64_text(media.data or b'')}"


def arguments_object(call: ToolCall) -> JSONObject:
    """A call's input as an object, which is all that providers take back, even if the model wrote something else."""
    return call.input if isinstance(call.input, dict) else {"invalid_arguments": call.input}


def result_parts(result: ToolResult) -> tuple[Text | Media, ...]:
    """A result's content as text and media."""
    if isinstance(result.content, tuple):
        return result.content
    return (Text(result.content if isinstance(result.content, str) else json_text(result.content)),)


def result_text(result: ToolResult) -> str:
    """A result's content without its media."""
    return "\n".join(part.text for part in result_parts(result) if isinstance(part, Text))


def cannot_carry(media: Media, context: Context) -> UnsupportedCapabilityError:
    """The error for media that the protocol has no way to send, whatever the model could read."""
    form = "by URL; pass its bytes instead" if media.url else "here"
    return UnsupportedCapabilityError(f"the {context.protocol} protocol cannot send {media.media_type} {form}")
