"""Finding one's way in a JSON Schema, and the rewrites that several dialects share."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from llmcore import JSON, JSONObject
from llmcore.provider import map_subschemas

from .content import json_text, without

COMBINATORS = ("allOf", "anyOf", "oneOf")
REFUSED_AT_ROOT = frozenset({*COMBINATORS, "enum", "not"})
DEFINITIONS = ("$defs", "definitions")
TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class Inexpressible(Exception):
    """A provider's dialect has no schema for the values that this one is after."""


def rewritten(schema: JSONObject, rewrite: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
    """Apply `rewrite`, which may change its argument, to a copy of every schema within, innermost first."""
    return rewrite(map_subschemas(schema, lambda child: rewritten(child, rewrite)))


def types_of(schema: JSONObject) -> list[JSON]:
    """The types that the schema names, whether it names none, one or several."""
    named = schema.get("type", [])
    return list(named) if isinstance(named, list | tuple) else [named]


def resolve(reference: object, root: JSONObject) -> JSONObject | None:
    """The schema inside `root` that a `$ref` points to, if there is one."""
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    found: JSON = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, Mapping) else None
    return found if isinstance(found, Mapping) else None


def dereferenced(schema: JSONObject, root: JSONObject) -> JSONObject:
    """The schema with what its own `$ref` points to in place of it."""
    target = resolve(schema.get("$ref"), root)
    return schema if target is None else {**target, **without(schema, "$ref")}


def described(schema: JSONObject, keywords: JSONObject) -> dict[str, Any]:
    """The schema with these keywords, which the provider refuses, told to the model in its description."""
    note = {"description": f"{schema.get('description', '')} {json_text(keywords)}".lstrip()} if keywords else {}
    return {**schema, **note}


def object_root(schema: JSONObject) -> JSONObject:
    """The schema with a plain object at its root, as most providers need: a combinator's branches are merged."""
    if schema.get("type") == "object" and "properties" in schema and not schema.keys() & REFUSED_AT_ROOT:
        return schema
    root = dereferenced(schema, schema)
    choices: dict[str, list[JSON]] = {}
    required = _gather(root, schema, choices, set())
    merged = without(root, *REFUSED_AT_ROOT, "required")
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in choices.items()}
    return {**merged, "type": "object", "properties": properties} | ({"required": required} if required else {})


def _gather(schema: JSON, root: JSONObject, choices: dict[str, list[JSON]], visited: set[str]) -> list[str]:
    """Add the properties of a schema and its branches to `choices`, and return the names that are always required."""
    if not isinstance(schema, Mapping) or schema.get("$ref") in visited:
        return []
    if "$ref" in schema:
        visited.add(schema["$ref"])
        schema = dereferenced(schema, root)
    for name, choice in schema.get("properties", {}).items():
        if choice not in choices.setdefault(name, []):
            choices[name].append(choice)
    required = list(schema.get("required", ()))
    for key in COMBINATORS:
        branches = [_gather(branch, root, choices, visited) for branch in schema.get(key, ())]
        holds = any if key == "allOf" else all
        required += [name for names in branches for name in names if holds(name in other for other in branches)]
    return list(dict.fromkeys(required))
