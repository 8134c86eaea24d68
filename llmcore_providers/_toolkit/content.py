"""Spellings of portable content that several protocols and patches share."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

from attrs import evolve

from llmcore import (
    JSON,
    CacheHint,
    InvalidProviderOutputError,
    JSONObject,
    Media,
    Message,
    Request,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
    UnsupportedCapabilityError,
)
from llmcore.provider import Context, ShapeError, checker, mend_json, parse_json

T = TypeVar("T")

_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF.{4}WEBP",
    "image/bmp": rb"BM.{4}\x00{4}",
    "image/tiff": rb"II\*\x00|MM\x00\*",
    "image/heic": rb".{4}ftyphei[cx]",
    "image/avif": rb".{4}ftypavif",
    "image/svg+xml": rb"\s*<(\?xml|svg|!DOCTYPE svg)",
}
_AUDIO_FORMATS = {"mpeg": "mp3", "wave": "wav", "vnd.wave": "wav"}


class CacheControl(TypedDict):
    """Anthropic's marker, which caches the prompt up to its block. Gateways take it too."""

    type: Literal["ephemeral"]
    ttl: NotRequired[str]


class TextPiece(TypedDict, total=False):
    """Some of the words of reasoning or of a cited source, where a protocol gives them as a list."""

    text: str | None


def given(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


def without(fields: JSONObject, *keys: str) -> dict[str, JSON]:
    """The object's other keys."""
    return {key: value for key, value in fields.items() if key not in keys}


def typed(fields: JSONObject | None, key: str, kind: type[T]) -> T | None:
    """A value of unchecked data, such as provider metadata, if it has the right type."""
    value = fields.get(key) if fields else None
    return value if isinstance(value, kind) else None


def checked(native: JSONObject, shape: type, name: str) -> JSONObject:
    """A piece of an answer that its event's check does not reach, if it has this shape. `name` is for the error."""
    try:
        checker(shape)(native)
    except ShapeError as error:
        raise InvalidProviderOutputError(f"the provider sent a malformed {name}: {error}") from None
    return native


def unknown_fields(native: Mapping[str, Any], *known: str) -> dict[str, Any]:
    """The other fields that hold something, which go back to the provider as they came."""
    return {key: mend_json(value) for key, value in native.items() if key not in known and value is not None}


def listed(names: str | Sequence[str] | None) -> list[str] | None:
    """One name or several, as a list."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def spelled_settings(request: Request, spellings: Mapping[str, str]) -> dict[str, Any]:
    """The request's settings under a protocol's names for them. One that is not set is `None`."""
    values = {name: getattr(request, name) for name in spellings} | {"stop": list(request.stop or ()) or None}
    return {spelling: values[name] for name, spelling in spellings.items()}


def json_text(value: JSON) -> str:
    """JSON as a model should read it: compact, with its characters unescaped."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def json_or_text(text: str) -> JSON:
    """The JSON that the text holds, or else the text."""
    try:
        return parse_json(text)
    except ValueError:
        return text


def as_written(value: JSON) -> str:
    """The text of JSON that was read from an answer. Unlike `json_text`, it keeps the digits that a float lost."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(key)}:{as_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_written, value)) + "]"
    return repr(value) if isinstance(value, float) else json_text(value)


def added_up(pieces: list[JSON]) -> JSON:
    """A block from its start and deltas of no known type. As in the known ones, texts add up and the rest replaces."""
    if objects := [piece for piece in pieces if isinstance(piece, dict)]:
        by_key: dict[str, list[JSON]] = {}
        for key, value in chain.from_iterable(map(dict.items, objects)):
            by_key.setdefault(key, []).append(value)
        return {key: added_up(values) for key, values in by_key.items()}
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(texts) if texts else pieces[-1]


def base64_text(data: bytes) -> str:
    """Bytes as they go into a JSON body."""
    return base64.b64encode(data).decode()


def media_bytes(data: str) -> bytes:
    """The bytes of media that an answer holds as base64."""
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise InvalidProviderOutputError("the provider sent media that is not valid base64") from None


def media_url(media: Media) -> str:
    """The media's own URL, or else a data URL."""
    return media.url or f"data:{media.media_type};base64,{base64_text(media.data or b'')}"


def bare_type(media: Media) -> str:
    """The media type in lower case, without its parameters."""
    return media.media_type.partition(";")[0].strip().lower()


def media_format(media: Media) -> str:
    """The format as providers name it, such as `png` or `mp3`."""
    kind, _, subtype = bare_type(media).partition("/")
    subtype = subtype.removeprefix("x-")
    return _AUDIO_FORMATS.get(subtype, subtype) if kind == "audio" else subtype


def image_type(data: bytes) -> str | None:
    """The media type of an image, by its first bytes."""
    return next((name for name, start in _IMAGE_SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def hour_ttl(hint: CacheHint) -> dict[str, str]:
    """The `ttl` of a marker that lasts five minutes, or an hour if that is too short."""
    return {"ttl": "1h"} if (hint.ttl or 0) > 5 * 60 else {}


def half_day_ttl(seconds: float | None) -> dict[str, str]:
    """The `ttl` of an OpenAI cache entry, which lasts 30 minutes, or 12 hours if that is too short."""
    return {"ttl": "12h"} if (seconds or 0) > 30 * 60 else {}


def cache_control(hint: CacheHint | None) -> dict[str, Any]:
    """A `CacheControl`, as the field to add to a block."""
    return {"cache_control": {"type": "ephemeral", **hour_ttl(hint)}} if hint else {}


def cache_breakpoint(hint: CacheHint | None) -> dict[str, Any]:
    """OpenAI's marker, as the field to add to a part."""
    return {"prompt_cache_breakpoint": {"mode": "explicit", **half_day_ttl(hint.ttl)}} if hint else {}


def declared(tool: ToolDefinition, context: Context, fields: JSONObject) -> dict[str, Any]:
    """A tool's declaration: these fields, under its native ones for the protocol. A `None` is left out."""
    return given(**{**fields, **tool.native.get(context.protocol, {})})


def is_deferred(tool: ToolDefinition, context: Context) -> bool:
    """Whether the tool stays out of the prompt until a tool search finds it. Such a tool takes no cache marker."""
    return bool(tool.native.get(context.protocol, {}).get("defer_loading"))


def arguments_object(call: ToolCall) -> JSONObject:
    """A call's input as an object, which is all that providers take back, even if the model wrote something else."""
    return call.input if isinstance(call.input, dict) else {"invalid_arguments": call.input}


def bare_text(message: Message) -> str | None:
    """The text of a message that is one text part, with no hint and nothing for a provider. Most of a history is."""
    if len(message.content) != 1 or type(part := message.content[0]) is not Text:
        return None
    return None if part.cache or part.provider_metadata else part.text


def result_parts(result: ToolResult) -> tuple[Text | Media, ...]:
    """A result's content as text and media."""
    if isinstance(result.content, tuple):
        return result.content
    return (Text(result.content if isinstance(result.content, str) else json_text(result.content)),)


def result_text(result: ToolResult) -> str:
    """A result's content without its media."""
    return "\n".join(part.text for part in result_parts(result) if isinstance(part, Text))


def failure_in_words(result: ToolResult) -> ToolResult:
    """The result with its text saying that the tool failed, if it did, for where no field can say so."""
    if not result.is_error or result_text(result)[:5].lower() == "error":
        return result
    first, *rest = result_parts(result)
    opening = [Text(f"Error: {first.text}")] if isinstance(first, Text) else [Text("Error:"), first]
    return evolve(result, content=[*opening, *rest])


def cannot_carry(media: Media, context: Context) -> UnsupportedCapabilityError:
    """The error for media that the protocol has no way to send, whatever the model could read."""
    form = "by URL; pass its bytes instead" if media.url else "here; convert it to a format that it takes"
    return UnsupportedCapabilityError(f"the {context.protocol} protocol cannot send {media.media_type} {form}")
