"""What Claude refuses in a history or a tool's schema."""

import re
from itertools import takewhile

from attrs import evolve

from llmcore import Citation, HostedToolCall, HostedToolResult, JSONObject, Media, Message, Part, Text, ToolResult
from llmcore.provider import Context, Patch, When
from llmcore_providers.families.claude import IS_CLAUDE
from llmcore_providers.families.claude_schema import described

from .editing import History, map_parts, with_parts

_REFUSES_PREFILL = When("model refuses prefill", lambda context: context.capabilities.native.get("prefill") is False)

_IMAGE_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
_PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def _with_true_image_type(part: Part) -> Part:
    if isinstance(part, ToolResult) and part.media:
        return evolve(part, content=tuple(map(_with_true_image_type, part.content)))
    if isinstance(part, Media) and part.modality == "image" and (found := _IMAGE_SIGNATURE.match(part.data or b"")):
        return evolve(part, media_type=f"image/{found.lastgroup}")
    return part


def _correct_image_types(messages: History, _: Context) -> History:
    parts = (part for message in messages for part in message.content if type(part) is not Text)
    has_media = any(type(part) is Media or (type(part) is ToolResult and part.media) for part in parts)
    return map_parts(messages, _with_true_image_type) if has_media else messages


def _ask_to_continue(messages: History, _: Context) -> History:
    answer = takewhile(lambda message: message.role == "assistant", reversed(messages))
    parts = [part for message in answer for part in message.content]
    # A turn that paused among hosted tools is resumed by sending it back as it is.
    if not parts or any(isinstance(part, HostedToolCall | HostedToolResult) for part in parts):
        return messages
    return (*messages, Message.user("Continue."))


def _trim_prefill(messages: History, _: Context) -> History:
    if not (messages and messages[-1].role == "assistant"):
        return messages
    answer = messages[-1]
    last = next((part for part in reversed(answer.content) if not isinstance(part, Citation)), None)
    if not isinstance(last, Text):
        return messages
    trimmed = evolve(last, text=last.text.rstrip())
    return (*messages[:-1], with_parts(answer, (trimmed if part is last else part for part in answer.content)))


def _flatten_root(schema: JSONObject, _: Context) -> JSONObject:
    combinators = {key: schema[key] for key in _COMBINATORS if key in schema}
    if not combinators:
        return schema if schema.get("type") == "object" else {**schema, "type": "object"}
    choices: dict[str, list[JSONObject]] = {}
    for branch in (branch for branches in combinators.values() for branch in branches if isinstance(branch, dict)):
        for name, member in branch.get("properties", {}).items():
            choices.setdefault(name, []).append(member)
    hoisted = {name: members[0] if len(members) == 1 else {"anyOf": members} for name, members in choices.items()}
    rest = {key: value for key, value in schema.items() if key not in combinators}
    return described(rest, combinators) | {"type": "object", "properties": hoisted | schema.get("properties", {})}


def _odd_names_as_patterns(schema: JSONObject, _: Context) -> JSONObject:
    properties = schema.get("properties", {})
    odd = {name: member for name, member in properties.items() if not _PARAMETER_NAME.fullmatch(name)}
    if not odd:
        return schema
    patterns = {"^" + re.sub(r"[\\^$.|?*+()[\]{}]", r"\\\g<0>", name) + "$": member for name, member in odd.items()}
    return {
        **schema,
        "properties": {name: member for name, member in properties.items() if name not in odd},
        "patternProperties": {**schema.get("patternProperties", {}), **patterns},
    }


CONTENT_PATCHES = (
    Patch.prompt(
        "prompt.claude.correct-image-type",
        reason="Claude rejects an image whose bytes are not of its declared type, as with a JPEG saved as .png.",
        when=IS_CLAUDE,
        apply=_correct_image_types,
    ),
    Patch.prompt(
        "prompt.claude.continue-instead-of-prefill",
        reason="From 4.6, Claude rejects a conversation that ends with its own words, so a user asks it to continue.",
        when=IS_CLAUDE & _REFUSES_PREFILL,
        apply=_ask_to_continue,
        order=510,
    ),
    Patch.prompt(
        "prompt.claude.trim-prefill",
        reason="Claude rejects a last assistant message that ends with whitespace.",
        when=IS_CLAUDE,
        apply=_trim_prefill,
        order=520,
    ),
    Patch.tool_schema(
        "schema.claude.flatten-root",
        reason="Claude needs a plain object at the root of a tool's schema, so alternatives go into its description.",
        when=IS_CLAUDE,
        apply=_flatten_root,
        order=500,
    ),
    Patch.tool_schema(
        "schema.claude.odd-names-as-patterns",
        reason="Claude rejects parameter names such as $filter or ids[], so they are declared as exact patterns.",
        when=IS_CLAUDE,
        apply=_odd_names_as_patterns,
        order=510,
    ),
)
