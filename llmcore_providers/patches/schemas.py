"""Tool schemas, rewritten for models that misread parts of JSON Schema. Arguments are still checked by the original."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from llmcore import JSON, JSONObject
from llmcore.provider import Context, Patch, When

_DEFINITIONS = ("$defs", "definitions")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", *_DEFINITIONS)
_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)

# Definitions that each use the next one twice double in size with every level.
_MAX_INLINED = 10_000


def map_subschemas(schema: JSONObject, change: Callable[[dict[str, Any]], JSON]) -> dict[str, Any]:
    """A copy with `change` applied to the schemas directly inside. Data, such as a `default`, is left alone."""

    def changed(value: JSON) -> JSON:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMAS:
            copy[key] = changed(value)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: changed(item) for name, item in value.items()}
    return copy


class _CannotInlineError(Exception):
    """A reference is recursive, leads to no schema, or makes too much."""


def _target(root: JSONObject, reference: str) -> dict[str, Any]:
    if not reference.startswith("#/"):
        raise _CannotInlineError
    found: JSON = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    if not isinstance(found, dict):
        raise _CannotInlineError
    return found


def _inline_refs(root: JSONObject, context: Context) -> JSONObject:
    room = _MAX_INLINED

    def inlined(schema: JSONObject, inside: tuple[str, ...]) -> dict[str, Any]:
        nonlocal room
        room -= bool(inside)
        reference = schema.get("$ref")
        if reference in inside or room < 0:
            raise _CannotInlineError
        own = {key: value for key, value in schema.items() if key not in ("$ref", *_DEFINITIONS)}
        own = map_subschemas(own, lambda child: inlined(child, inside))
        return own if reference is None else inlined(_target(root, str(reference)), (*inside, reference)) | own

    try:
        return inlined(root, ())
    except _CannotInlineError:
        return root


def _for_moonshot(schema: JSONObject) -> dict[str, Any]:
    if "$ref" in schema:
        schema = {key: value for key, value in schema.items() if key in ("$ref", *_DEFINITIONS)}
    schema = map_subschemas(schema, _for_moonshot)
    if "prefixItems" in schema or isinstance(schema.get("items"), list):
        given = [schema.pop(key, None) for key in ("prefixItems", "items", "additionalItems")]
        choices: list[JSON] = []
        for item in (item for value in given for item in (value if isinstance(value, list) else [value])):
            if isinstance(item, dict) and item not in choices:
                choices.append(item)
        schema["items"] = {"anyOf": choices} if len(choices) > 1 else next(iter(choices), {})
    return schema


INLINE_REFS = Patch.tool_schema(
    "schema.inline-refs",
    reason="These models mishandle `$ref`, so each is replaced by what it refers to, unless the schema is recursive.",
    when=When.id_includes("qwen", "qwq", "glm-5.3", "minimax"),
    apply=_inline_refs,
    order=100,
)
MOONSHOT = Patch.tool_schema(
    "schema.moonshot.sanitize-json-schema",
    reason="Moonshot rejects keywords beside a `$ref`, and a schema per position of an array.",
    when=When.provider("moonshotai") | When.id_includes("kimi", "moonshot"),
    apply=lambda schema, _: _for_moonshot(schema),
    order=110,
)
