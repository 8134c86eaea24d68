"""Checking data against a JSON Schema that somebody else wrote."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from llmcore.values import JSON, JSONObject

from .plain import to_plain
from .shapes import DecodeError, Decoder, UnsupportedError, json_path, within_stack


def validating_decoder(schema: JSONObject) -> Decoder:
    """A decoder that returns what `schema` admits unchanged. Raises `UnsupportedError` for a broken schema."""
    try:
        return _compile(json.dumps(to_plain(schema)))
    except DecodeError as error:
        raise UnsupportedError(f"the schema is not JSON: {error}") from None
    except RecursionError:
        raise UnsupportedError("the schema is nested too deeply") from None


# Checking a schema takes milliseconds, and callers pass the same few again and again.
@functools.lru_cache(maxsize=256)
def _compile(text: str) -> Decoder:
    import jsonschema
    import referencing.jsonschema

    schema = json.loads(text)
    dialect: Any = jsonschema.Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        dialect = jsonschema.validators.validator_for(schema, default=dialect)
        del schema["$schema"]  # Or a reference to the root would switch back to the stock keywords.
    if problem := next(dialect(dialect.META_SCHEMA).iter_errors(schema), None):
        raise UnsupportedError(f"the schema is invalid at {json_path(problem.path)}: {problem.message:.300}")

    # An empty registry fetches nothing, while jsonschema's default one would fetch remote references.
    registry: referencing.Registry[Any] = referencing.Registry()
    root = referencing.jsonschema.specification_with(dialect.META_SCHEMA["$schema"]).create_resource(schema)
    _check_usable(root, registry.resolver_with_root(root))

    def pattern(validator: Any, regex: str, value: JSON, parent: JSON) -> Iterator[Any]:
        # Schemas use JavaScript's expressions. One that Python cannot read, such as `\p{L}`, is left to the tool.
        if _is_readable(regex):
            yield from dialect.VALIDATORS["pattern"](validator, regex, value, parent)

    validator = jsonschema.validators.extend(dialect, {"pattern": pattern})(schema, registry=registry)  # type: ignore[no-untyped-call]

    def decode(value: JSON) -> JSON:
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            # The message opens with the value, which may be long, and ends with what was expected.
            message = error.message if len(error.message) < 600 else f"{error.message[:100]}...{error.message[-400:]}"
            raise DecodeError(message, error.absolute_path)
        return value

    return within_stack(decode)


def _is_readable(regex: str) -> bool:
    try:
        re.compile(regex)
    except re.error:
        return False
    return True


def _check_usable(resource: Any, resolver: Any) -> None:
    """Find now what would otherwise fail only once some value reaches that corner of the schema."""
    from referencing.exceptions import Unresolvable

    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in (keywords[name] for name in ("$ref", "$dynamicRef") if name in keywords):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            raise UnsupportedError(f"the schema refers to {reference!r}, which is not inside it") from None
    for regex in keywords.get("patternProperties", ()):
        if not _is_readable(regex):
            raise UnsupportedError(f"Python cannot read the schema's patternProperties key {regex!r}")
    for child in resource.subresources():
        _check_usable(child, resolver.in_subresource(child))
