"""Writing a history in OpenAI's Chat format, for no host in particular."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, assert_never

from attrs import evolve

from llmcore.errors import bad_argument
from llmcore.values import (
    JSON,
    Citation,
    HostedToolCall,
    HostedToolResult,
    Media,
    Message,
    Part,
    ReasoningPart,
    Text,
    ToolCall,
    ToolResult,
)
from llmcore.values.strict_json import as_text, json_or_text

from .chat_reading import ARGUMENTS, EXTRAS, PART_EXTRAS, is_bare_text, transcript_in

_AUDIO_FORMATS = {"mpeg": "mp3", "mp4": "m4a", "x-wav": "wav"}


def to_openai(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Write a history in OpenAI's Chat format, as plain data.

    Chat has no place for reasoning, signatures, hosted tools, citations or media that a model made, so those are left
    out; `llmcore.schema` stores everything. Keys that `from_openai` kept in `metadata` are written back.

    Args:
        messages: The history, such as `result.messages`.

    Returns:
        The Chat messages. Each tool result is one, which starts with "Error" if it failed. The media of results
        follow in a user message.

    Raises:
        InvalidRequestError: An item is not a `Message`.
    """
    if not isinstance(messages, Iterable):
        raise bad_argument(f"messages must be a sequence, not a {type(messages).__name__}")
    written: list[dict[str, Any]] = []
    held_media: list[Media] = []  # Nothing may come between the results of one turn.
    for index, message in enumerate(messages):
        if not isinstance(message, Message):
            raise bad_argument(f"messages[{index}] must be a Message, not a {type(message).__name__}")
        if message.role == "tool":
            written += map(_result, message.tool_results)
            held_media += [media for result in message.tool_results for media in result.media]
        else:
            written += [*_shown(held_media), _extras(message) | _message(message)]
            held_media = []
    return written + _shown(held_media)


def _message(message: Message) -> dict[str, Any]:
    if message.role != "assistant":
        return {"role": message.role, "content": _content(message.content)}
    content = _joined([part for part in message.content if isinstance(part, Text)], "")
    if content and content == transcript_in(_extras(message)):
        content = None
    if calls := [_call(call) for call in message.tool_calls]:
        return {"role": "assistant", "content": content or None, "tool_calls": calls}
    return {"role": "assistant", "content": content}


def _call(call: ToolCall) -> dict[str, Any]:
    match _extras(call), call.input:
        case {"type": "custom"}, {"input": str(text)}:
            return _extras(call) | {"id": call.id, "custom": {"name": call.name, "input": text}}
    written = call.metadata.get(ARGUMENTS)
    is_unchanged = isinstance(written, str) and json_or_text(written) == call.input
    function = {"name": call.name, "arguments": written if is_unchanged else as_text(call.input)}
    return _extras(call) | {"id": call.id, "type": "function", "function": function}


def _result(result: ToolResult) -> dict[str, Any]:
    if isinstance(result.content, tuple):
        texts = [part if isinstance(part, Text) else Text("[Attached below.]") for part in result.content]
    else:
        texts = [Text(as_text(result.content))]
    if result.is_error and not texts[0].text.lower().startswith("error"):
        texts[0] = evolve(texts[0], text=f"Error: {texts[0].text}")
    return _extras(result) | {"role": "tool", "tool_call_id": result.id, "content": _joined(texts, "\n")}


def _joined(texts: Sequence[Text], separator: str) -> JSON:
    """One string, unless a part has keys that only a list can hold."""
    if any(PART_EXTRAS in part.metadata for part in texts):
        return _content(texts)
    return separator.join(part.text for part in texts)


def _shown(media: Sequence[Media]) -> list[dict[str, Any]]:
    return [{"role": "user", "content": _content([Text("The tools returned:"), *media])}] if media else []


def _content(parts: Sequence[Part]) -> JSON:
    return parts[0].text if is_bare_text(parts) else list(_parts(parts)) or ""


def _parts(parts: Sequence[Part]) -> Iterator[JSON]:
    for part in parts:
        match part:
            case Text():
                yield _extras(part, PART_EXTRAS) | {"type": "text", "text": part.text}
            case Media():
                kind, fields = _media(part)
                yield _extras(part, PART_EXTRAS) | {"type": kind, kind: _extras(part) | fields}
            case ReasoningPart() | ToolCall() | ToolResult() | HostedToolCall() | HostedToolResult() | Citation():
                pass  # Neither a user nor a system message can hold these.
            case _:
                assert_never(part)


def _media(media: Media) -> tuple[str, dict[str, Any]]:
    encoded = base64.b64encode(media.data or b"").decode()
    url = media.url or f"data:{media.media_type};base64,{encoded}"
    if media.modality in ("image", "video"):
        return f"{media.modality}_url", {"url": url}
    if media.modality == "audio" and media.url is None:
        subtype = media.media_type.partition(";")[0].partition("/")[2]
        return "input_audio", {"data": encoded, "format": _AUDIO_FORMATS.get(subtype, subtype)}
    return "file", {"file_data": url} | ({"filename": media.filename} if media.filename else {})


def _extras(holder: Message | Part, key: str = EXTRAS) -> dict[str, Any]:
    extras = holder.metadata.get(key)
    return extras if isinstance(extras, dict) else {}
