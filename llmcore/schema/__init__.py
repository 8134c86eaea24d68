"""Storing values and errors as JSON, so that another process can take over a conversation.

Every function raises `InvalidRequestError`, naming the JSON path, for what it cannot store or read.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any, TypeVar, cast, get_args, get_origin

from typing_extensions import TypeForm

from llmcore.errors import bad_argument
from llmcore.values import JSON
from llmcore.values.strict_json import parse_json

from .describing import describe_document
from .layouts import MAX_DOCUMENT_NESTING, TAGS, VERSION, classes_of, members_of
from .reading import FormatError, map_array, mismatch, read
from .writing import ARRAYS, write

__all__ = ["decode", "dumps", "encode", "json_schema", "loads"]

T = TypeVar("T")

_SEQUENCES = {list: list, tuple: tuple, Sequence: list}


def encode(value: object) -> JSON:
    """Turn one of llmcore's values into plain dicts and lists, as for a JSON column.

    Args:
        value: A message, request, result, event, `RunState`, error or other value, or a list or tuple of them.

    Returns:
        New data that shares nothing with `value`. It has the format's version, and no fields that are at their default.

    Raises:
        InvalidRequestError: `value` is not llmcore's, or holds something that is not JSON. The message has its path.
    """
    try:
        return map_array(_write_document, ARRAYS, value) if isinstance(value, ARRAYS) else _write_document(value)
    except FormatError as error:
        raise error.refusal("store") from None


def decode(data: JSON, type: TypeForm[T]) -> T:
    """Turn what `encode` gave back into the value. A stored `output` comes back as plain JSON, not as your type.

    Args:
        data: The plain data.
        type: What it holds: a class such as `Message`, a union such as `Part`, or a list of either.

    Raises:
        InvalidRequestError: `data` is not of that type, has an unknown field, or is of a newer version of the format.
            The message has the path of the fault.
    """
    container, item = _split(type)
    try:
        if container is None:
            return cast(T, _read_document(data, item))
        documents = map_array(lambda each: _read_document(each, item), list, data)
        return cast(T, container(documents))
    except FormatError as error:
        raise error.refusal("load") from None


def dumps(value: object) -> str:
    """Turn one of llmcore's values into compact JSON text, in ASCII.

    Args:
        value: Anything that `encode` takes.

    Raises:
        InvalidRequestError: As for `encode`.
    """
    data = encode(value)
    try:
        return json.dumps(data, separators=(",", ":"), check_circular=False)
    except ValueError as error:  # An integer of more digits than Python converts.
        raise FormatError(str(error)).refusal("store") from None


def loads(text: str | bytes | bytearray, type: TypeForm[T]) -> T:
    """Turn what `dumps` gave back into the value.

    Args:
        text: The JSON. Bytes may be UTF-8, UTF-16 or UTF-32, and a BOM is skipped.
        type: What it holds: a class such as `Message`, a union such as `Part`, or a list of either.

    Raises:
        InvalidRequestError: `text` is not JSON, or `decode` refuses it.
    """
    try:
        if isinstance(text, bytes | bytearray):
            text = text.decode(json.detect_encoding(text), "surrogatepass")
        if not isinstance(text, str):
            raise mismatch("JSON as text or bytes", text)
        data = parse_json(text.removeprefix("\ufeff"), MAX_DOCUMENT_NESTING)
    except ValueError as error:
        raise FormatError(f"unreadable JSON: {error}").refusal("load") from None
    return decode(data, type)


def json_schema(type: TypeForm[Any]) -> dict[str, JSON]:
    """The JSON Schema (draft 2020-12) of what `encode` gives, for checking or reading it in another language.

    Args:
        type: Any that `decode` takes.

    Raises:
        InvalidRequestError: `type` is not one that llmcore stores.
    """
    container, item = _split(type)
    definitions: dict[str, JSON] = {}
    schema = describe_document(item, definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **({"type": "array", "items": schema} if container else schema),
        **({"$defs": definitions} if definitions else {}),
    }


def _write_document(value: object) -> JSON:
    return {"version": VERSION, **write(value)}


def _read_document(data: JSON, hint: Any) -> Any:
    if isinstance(data, dict) and "version" in data:
        data = dict(data)
        version = data.pop("version")
        if type(version) is int and version > VERSION:
            raise FormatError(f"this llmcore reads only version {VERSION}, and the data is newer; upgrade", "version")
        if type(version) is not int or version != VERSION:
            raise mismatch(str(VERSION), version, "version")
    return read(data, hint)


def _split(hint: Any) -> tuple[type | None, Any]:
    """The container that a `type` argument asks for, if any, and the type of one document."""
    try:
        return _split_hashable(hint)
    except TypeError:
        raise bad_argument(
            f"type must be a value or error class, a union of tagged ones, or a list of either, not {hint!r:.200}"
        ) from None


@functools.lru_cache(maxsize=256)
def _split_hashable(hint: Any) -> tuple[type | None, Any]:
    container = _SEQUENCES.get(get_origin(hint))
    item, *rest = get_args(hint) if container else (hint,)
    classes = classes_of(item)
    distinguishable = len(classes) == 1 or all(cls in TAGS for cls in classes)
    if not (distinguishable and all(map(classes_of, members_of(item))) and rest == [...] * (container is tuple)):
        raise TypeError
    return container, item
