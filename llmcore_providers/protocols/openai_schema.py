"""JSON Schemas in the forms that OpenAI's two protocols take.

Answers and arguments are checked against the original schema, so these forms may say less than it does.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from llmcore import JSON, JSONObject, OutputSchema

from .content import json_text

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_REFUSED_AT_ROOT = frozenset({*_COMBINATORS, "enum", "not"})
_LOCAL_REF = re.compile(r"#/(\$defs|definitions)/([^/]+)")

_STRICT_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "properties", "required", "additionalProperties", "items"}
    | {"minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"anyOf", "$ref", *_DEFINITIONS}
)
_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES = 10, 5000, 1000
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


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
        strict = _Strictifier(schema).convert(_dereferenced(schema, schema), 0)
    except _NoStrictForm:
        return None
    return strict if strict.get("type") == "object" and not strict.keys() & _REFUSED_AT_ROOT else None


def object_root(schema: JSONObject) -> JSONObject:
    """The schema with a plain object at its root: the branches of a root combinator are merged into one."""
    if schema.get("type") == "object" and "properties" in schema and not schema.keys() & _REFUSED_AT_ROOT:
        return schema
    root = _dereferenced(schema, schema)
    choices: dict[str, list[JSON]] = {}
    required = _gather(root, schema, choices, set())
    merged = {key: value for key, value in root.items() if key not in _REFUSED_AT_ROOT and key != "required"}
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in choices.items()}
    return {**merged, "type": "object", "properties": properties} | ({"required": required} if required else {})


def with_array_items(schema: JSON) -> JSON:
    """The schema with `items` on every array."""
    if not isinstance(schema, Mapping):
        return schema
    result = _map_subschemas(schema, with_array_items)
    return {"items": {}, **result} if "array" in _types(schema) and "items" not in schema else result


def _map_subschemas(schema: JSONObject, change: Callable[[JSON], JSON]) -> dict[str, Any]:
    result = dict(schema)
    for key, value in schema.items():
        if key in ("properties", *_DEFINITIONS) and isinstance(value, Mapping):
            result[key] = {name: change(item) for name, item in value.items()}
        elif key in (*_COMBINATORS, "prefixItems") and isinstance(value, list | tuple):
            result[key] = [change(item) for item in value]
        elif key == "items" or (key == "additionalProperties" and isinstance(value, Mapping)):
            result[key] = change(value)
    return result


def _types(schema: JSONObject) -> list[JSON]:
    kind = schema.get("type", [])
    return list(kind) if isinstance(kind, list | tuple) else [kind]


def _target(schema: JSONObject, root: JSONObject) -> JSONObject | None:
    """The definition that the schema's `$ref` names."""
    match = _LOCAL_REF.fullmatch(str(schema.get("$ref")))
    target = match and root.get(match[1], {}).get(match[2])
    return target if isinstance(target, Mapping) else None


def _dereferenced(schema: JSONObject, root: JSONObject) -> JSONObject:
    target = _target(schema, root)
    return schema if target is None else {**target, **{key: value for key, value in schema.items() if key != "$ref"}}


def _gather(schema: JSON, root: JSONObject, choices: dict[str, list[JSON]], visited: set[str]) -> list[str]:
    """Add the properties of a schema and its branches to `choices`, and return the names that are always required."""
    if not isinstance(schema, Mapping) or schema.get("$ref") in visited:
        return []
    if "$ref" in schema:
        visited.add(schema["$ref"])
        schema = _dereferenced(schema, root)
    for name, choice in schema.get("properties", {}).items():
        if choice not in choices.setdefault(name, []):
            choices[name].append(choice)
    required = list(schema.get("required", ()))
    for key in _COMBINATORS:
        branches = [_gather(branch, root, choices, visited) for branch in schema.get(key, ())]
        holds = any if key == "allOf" else all
        required += [name for names in branches for name in names if holds(name in other for other in branches)]
    return list(dict.fromkeys(required))


class _NoStrictForm(Exception):
    pass


def _need(condition: object) -> None:
    if not condition:
        raise _NoStrictForm


class _Strictifier:
    """Converts one schema, and counts it against the limits that hold for the whole."""

    def __init__(self, root: JSONObject) -> None:
        self._root = root
        self._properties = 0
        self._enum_values = 0

    def convert(self, schema: JSON, depth: int) -> dict[str, Any]:
        _need(isinstance(schema, Mapping))
        schema = dict(schema)
        if len(schema.get("allOf", ())) == 1 and isinstance(only := schema["allOf"][0], Mapping):
            del schema["allOf"]
            _need(not only.keys() & schema.keys() - {"title", "description"})
            return self.convert({**only, **schema}, depth)
        if "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")
        _need(not schema.keys() & {"allOf", "oneOf", "prefixItems", "patternProperties"})
        if "$ref" in schema:
            _need("properties" not in schema and (schema["$ref"] == "#" or _target(schema, self._root)))
            return {"$ref": schema["$ref"]}

        strict = _with_refused_keywords_described(schema)
        if values := [strict["const"]] if "const" in strict else strict.get("enum"):
            self._enum_values += len(values)
            _need(self._enum_values <= _MAX_ENUM_VALUES and all(type(value) in _TYPE_NAMES for value in values))
            names = list(dict.fromkeys(_TYPE_NAMES[type(value)] for value in values))
            strict.setdefault("type", names if len(names) > 1 else names[0])
        types = _types(strict)
        _need((types or "anyOf" in strict) and ("array" not in types or "items" in strict))
        if "object" in types or "properties" in strict:
            depth += 1
            _need(depth <= _MAX_DEPTH and "anyOf" not in strict)
            strict |= self._closed(strict)
        return _map_subschemas(strict, lambda inner: self.convert(inner, depth))

    def _closed(self, schema: JSONObject) -> dict[str, Any]:
        properties, required = schema.get("properties", {}), set(schema.get("required", ()))
        self._properties += len(properties)
        _need(self._properties <= _MAX_PROPERTIES and required <= properties.keys())
        _need(schema.get("additionalProperties", not properties) is False)
        _need(all(name in required or _can_say_nothing(inner) for name, inner in properties.items()))
        return {"properties": properties, "required": list(properties), "additionalProperties": False}


def _can_say_nothing(schema: JSON) -> bool:
    if not isinstance(schema, Mapping):
        return False
    types = _types(schema)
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
    if refused:
        kept["description"] = f"{kept.get('description', '')} {json_text(refused)}".lstrip()
    return kept
