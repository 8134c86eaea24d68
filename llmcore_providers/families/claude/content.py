"""What Claude refuses in a history or a tool's schema."""

import re

from attrs import evolve

from llmcore import Citation, JSONObject, Text, ToolCall
from llmcore.provider import Context, Patch
from llmcore_providers._toolkit.histories import CLAUDE_RULES, History, with_parts
from llmcore_providers._toolkit.schemas import COMBINATORS, dereferenced, described, object_root
from llmcore_providers.patches.tool_ids import SAFE_WORD, legal_ids

from .facts import IS_CLAUDE
from .schema import output_schema

_PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def _trim_prefill(messages: History, _: Context) -> History:
    if not (messages and messages[-1].role == "assistant"):
        return messages
    answer = messages[-1]
    last = next((part for part in reversed(answer.content) if not isinstance(part, Citation)), None)
    if not isinstance(last, Text):
        return messages
    trimmed = evolve(last, text=last.text.rstrip())
    return (*messages[:-1], with_parts(answer, (trimmed if part is last else part for part in answer.content)))


def _object_root(schema: JSONObject, _: Context) -> JSONObject:
    root = dereferenced(schema, schema)
    combinators = {key: root[key] for key in COMBINATORS if key in root}
    if not combinators:
        return root if root.get("type") == "object" else {**root, "type": "object"}
    return described(object_root(schema), combinators)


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


def strict_tool_schema(schema: JSONObject) -> JSONObject | None:
    """The schema for a strict tool, or `None`: the patterns that stand for odd names cannot be enforced."""
    return output_schema(schema) if all(map(_PARAMETER_NAME.fullmatch, schema.get("properties", {}))) else None


CALL_IDS = Patch.prompt(
    "prompt.claude.scrub-tool-call-ids",
    reason="Call ids must be distinct, and at most 64 letters, digits, underscores and hyphens.",
    when=CLAUDE_RULES,
    apply=legal_ids(SAFE_WORD),
    parts=(ToolCall,),
    order=410,
)

CONTENT_PATCHES = (
    Patch.prompt(
        "prompt.claude.trim-prefill",
        reason="Claude rejects a last assistant message that ends with whitespace.",
        when=IS_CLAUDE,
        apply=_trim_prefill,
        order=520,
    ),
    Patch.tool_schema(
        "schema.claude.object-root",
        reason="Claude needs a plain object at the root of a tool's schema, so alternatives go into its description.",
        when=IS_CLAUDE,
        apply=_object_root,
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
