"""JSON Schema in the forms that OpenAI's two protocols take."""

import re
from collections.abc import Mapping
from typing import Any

from llmcore import JSON, JSONObject, OutputSchema
from llmcore.provider import map_subschemas
from llmcore_providers._toolkit.schemas import (
    DEFINITIONS,
    REFUSED_AT_ROOT,
    TYPE_NAMES,
    Inexpressible,
    dereferenced,
    described,
    resolve,
    rewritten,
    types_of,
)

_DEFINITION = re.compile(r"#/(\$defs|definitions)/[^/]+")
_STRICT_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "properties", "required", "additionalProperties", "items"}
    | {"minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"anyOf", "$ref", *DEFINITIONS}
)
_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES = 10, 5000, 1000


def output_format(output: OutputSchema) -> dict[str, Any]:
    """The `name`, `schema` and `strict` of a `json_schema` format: strict if the schema has a strict form."""
    strict = strict_schema(output.schema)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", output.name)[:64] or "output"
    return {"name": name, "schema": strict or dict(output.schema), "strict": strict is not None}


def strict_schema(schema: JSONObject) -> dict[str, Any] | None:
    """The schema for `strict: true`, or `None` if strict mode would keep the model from a valid answer's meaning.

    Strict objects are closed and have no optional properties. So there is no strict form of a free-form object, or of
    an optional property that cannot say "nothing" with null, an empty list or its default. Constraints that strict
    mode refuses move into the description.
    """
    try:
        strict = _Strictifier(schema).convert(dereferenced(schema, schema), 0)
    except Inexpressible:
        return None
    return strict if strict.get("type") == "object" and not strict.keys() & REFUSED_AT_ROOT else None


def with_array_items(schema: JSONObject) -> JSONObject:
    """The schema with `items` on every array."""
    return rewritten(schema, lambda node: {"items": {}, **node} if "array" in types_of(node) else node)


def _need(condition: object) -> None:
    if not condition:
        raise Inexpressible


class _Strictifier:
    """Converts one schema, and counts it against the limits that hold for the whole."""

    def __init__(self, root: JSONObject) -> None:
        self._root = root
        self._properties = 0
        self._enum_values = 0

    def convert(self, schema: JSONObject, depth: int) -> dict[str, Any]:
        schema = dict(schema)
        if len(schema.get("allOf", ())) == 1 and isinstance(only := schema["allOf"][0], Mapping):
            del schema["allOf"]
            _need(not only.keys() & schema.keys() - {"title", "description"})
            return self.convert({**only, **schema}, depth)
        if "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")
        _need(not schema.keys() & {"allOf", "oneOf", "prefixItems", "patternProperties"})
        if "$ref" in schema:
            reference = str(schema["$ref"])
            _need("properties" not in schema)
            _need(reference == "#" or (_DEFINITION.fullmatch(reference) and resolve(reference, self._root)))
            return {"$ref": reference}

        strict = _with_refused_keywords_described(schema)
        if values := [strict["const"]] if "const" in strict else strict.get("enum"):
            self._enum_values += len(values)
            _need(self._enum_values <= _MAX_ENUM_VALUES and all(type(value) in TYPE_NAMES for value in values))
            names = list(dict.fromkeys(TYPE_NAMES[type(value)] for value in values))
            strict.setdefault("type", names if len(names) > 1 else names[0])
        types = types_of(strict)
        _need((types or "anyOf" in strict) and ("array" not in types or "items" in strict))
        if "object" in types or "properties" in strict:
            depth += 1
            _need(depth <= _MAX_DEPTH and "anyOf" not in strict)
            strict |= self._closed(strict)
        _need(all(isinstance(inner, dict) for inner in _members(strict)))
        return map_subschemas(strict, lambda inner: self.convert(inner, depth))

    def _closed(self, schema: JSONObject) -> dict[str, Any]:
        properties, required = schema.get("properties", {}), set(schema.get("required", ()))
        self._properties += len(properties)
        _need(self._properties <= _MAX_PROPERTIES and required <= properties.keys())
        _need(schema.get("additionalProperties", not properties) is False)
        _need(all(name in required or _can_say_nothing(inner) for name, inner in properties.items()))
        return {"properties": properties, "required": list(properties), "additionalProperties": False}


def _members(strict: JSONObject) -> list[JSON]:
    """What stands where strict mode wants a schema object, and not `true` or a list."""
    named = (inner for key in ("properties", *DEFINITIONS) for inner in strict.get(key, {}).values())
    return [*named, *strict.get("anyOf", ()), strict.get("items", {})]


def _can_say_nothing(schema: JSON) -> bool:
    if not isinstance(schema, Mapping):
        return False
    types = types_of(schema)
    if "default" in schema or "null" in types or ("array" in types and not schema.get("minItems")):
        return True
    return any(map(_can_say_nothing, schema.get("anyOf") or schema.get("oneOf") or ()))


def _with_refused_keywords_described(schema: JSONObject) -> dict[str, Any]:
    kept, refused = {}, {}
    for key, value in schema.items():
        if (
            key in _STRICT_KEYWORDS
            or (key == "format" and value in _STRICT_FORMATS)
            or (key == "pattern" and not _LOOKAROUND.search(str(value)))
        ):
            kept[key] = value
        elif not key.startswith("$") and key != "discriminator" and value is not None:
            refused[key] = value
    return described(kept, refused)
