"""Plain data to values. cattrs coerces by default, so every type gets a strict hook here."""

import base64
import functools
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Literal, TypeAlias, get_args, get_origin

import attrs
import cattrs
from cattrs.errors import AttributeValidationNote, ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn_from_attrs

from llmcore.errors import InvalidRequestError, bad_argument
from llmcore.values import JSON, ToolResult

from .layouts import (
    DECIMAL,
    HAVE_A_STATE,
    LAYOUTS,
    MAX_PAYLOAD_NESTING,
    TAGS,
    ToolResultWithParts,
    classes_of,
    from_layout,
    is_choice,
    members_of,
    stored_fields,
)
from .sharing import SHARED, current_table

Hook: TypeAlias = Callable[..., Any]
"""Reads the data of one type. cattrs also passes it that type, which it has no use for."""

PLAIN: frozenset[Any] = frozenset({str, int, bool, type(None)})
"""The classes whose every instance is JSON as it stands."""

_converter = cattrs.Converter()
_is_decimal = re.compile(DECIMAL).fullmatch


class FormatError(ValueError):
    """Data that is not in the stored format. `path` holds the keys and indexes that lead to the fault."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path

    def under(self, step: str | int) -> "FormatError":
        return FormatError(str(self), step, *self.path)

    def refusal(self, action: str) -> InvalidRequestError:
        path = "".join(f".{step:.80}" if str(step).isidentifier() else f"[{step!r:.80}]" for step in self.path)
        return bad_argument(f"cannot {action} ${path:.400}: {self}")


def mismatch(expected: str, data: object, *path: str | int) -> FormatError:
    shown = f"{data!r:.60}" if isinstance(data, str | float | bool | None) else type(data).__name__
    return FormatError(f"expected {expected}, got {shown}", *path)


def read(data: object, hint: Any) -> Any:
    """The value of type `hint` that `data` spells. Raises `FormatError`."""
    return hook_for(hint)(data)


@functools.cache
def hook_for(hint: Any) -> Hook:
    if is_choice(hint):
        return _choice_hook(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        expected = "one of " + ", ".join(map(repr, arguments))
        return _checked(expected, lambda data: isinstance(data, str) and data in arguments)
    if origin is tuple:
        read_item = hook_for(arguments[0])
        return lambda data, _=None: tuple(map_array(read_item, list, data))
    if origin in (dict, Mapping):
        read_value = hook_for(arguments[1])
        return lambda data, _=None: map_object(read_value, dict, data)
    return _LEAVES[hint]


def _first_fault(error: BaseException) -> FormatError:
    if isinstance(error, cattrs.ClassValidationError):
        first = error.exceptions[0]
        names = [note.name for note in getattr(first, "__notes__", ()) if isinstance(note, AttributeValidationNote)]
        return _first_fault(first).under(names[0]) if names else _first_fault(first)
    if isinstance(error, ForbiddenExtraKeysError):
        return FormatError("unknown field", min(map(str, error.extra_fields)))
    if isinstance(error, KeyError):
        return FormatError("required field is missing")
    return error if isinstance(error, FormatError) else FormatError(str(error))


def _checked(expected: str, test: Callable[[Any], bool], usual: type | None = None) -> Hook:
    """A hook for data that is its own value. Any of the `usual` class needs no test."""

    def hook(data: Any, _: Any = None) -> Any:
        if type(data) is usual or test(data):
            return data
        raise mismatch(expected, data)

    return hook


def _is_integer(data: object) -> bool:
    return isinstance(data, int) and not isinstance(data, bool)


def _is_finite(data: object) -> bool:
    return isinstance(data, float) and math.isfinite(data)


def _bytes(data: Any, _: Any = None) -> bytes:
    if not isinstance(data, str):
        raise mismatch("base64 text", data)
    return base64.b64decode(data, validate=True)


def _decimal(data: Any, _: Any = None) -> Decimal:
    if not (isinstance(data, str) and _is_decimal(data)):
        raise mismatch("a decimal in a string", data)
    return Decimal(data)


def copy_payload(data: Any, mappings: Any = dict, arrays: Any = list, depth: int = 0) -> JSON:
    """A copy of `data`, which must be JSON. The classes of `mappings` become dicts, and those of `arrays` lists."""
    copy: Any
    if isinstance(data, mappings):
        copy, members = dict(data), _entries(data, mappings)
    elif isinstance(data, arrays):
        copy, members = list(data), enumerate(data)
    elif data is None or isinstance(data, (str, int)) or _is_finite(data):
        return data
    else:
        raise mismatch("JSON data", data)
    if depth >= MAX_PAYLOAD_NESTING:
        raise FormatError(f"nested more than {MAX_PAYLOAD_NESTING} levels deep")
    for key, item in members:
        if type(item) not in PLAIN:
            try:
                copy[key] = copy_payload(item, mappings, arrays, depth + 1)
            except FormatError as error:
                raise error.under(key) from None
    return copy


def _entries(data: Any, mappings: Any) -> Any:
    if not isinstance(data, mappings):
        raise mismatch("an object", data)
    for key in data:
        if not isinstance(key, str):
            raise mismatch("keys that are strings", key)
    return data.items()


def map_object(convert: Callable[[Any], Any], mappings: Any, data: Any) -> dict[str, Any]:
    """Convert each value of `data`, which must be of one of the classes of `mappings`."""
    converted = {}
    for key, item in _entries(data, mappings):
        try:
            converted[key] = convert(item)
        except FormatError as error:
            raise error.under(key) from None
    return converted


def map_array(convert: Callable[[Any], Any], arrays: Any, data: Any) -> list[Any]:
    """Convert each item of `data`, which must be of one of the classes of `arrays`."""
    if not isinstance(data, arrays):
        raise mismatch("an array", data)
    converted = []
    try:
        for item in data:
            converted.append(convert(item))
    except FormatError as error:
        raise error.under(len(converted)) from None
    return converted


def _choice_hook(hint: Any) -> Hook:
    """Reads a stored class, or a union of those with `None` and at most one other type."""
    members, classes = members_of(hint), classes_of(hint)
    plain, other = PLAIN.intersection(members), other_member(hint)
    read_other = other and hook_for(other)
    by_tag = {TAGS[cls]: cls for cls in classes if cls in TAGS}
    shared = tuple(cls for cls in classes if cls in SHARED)
    # Where only one class is named, data need not repeat its tag.
    named = [get_origin(member) or member for member in members if classes_of(member)]
    implied = named[0] if len(named) == 1 else None

    def hook(data: Any, _: Any = None) -> Any:
        if shared and type(data) is int and (table := current_table()):
            return _shared_value(table.value_of(data), shared)
        if type(data) in plain:
            return data
        if not (classes and isinstance(data, dict)):
            if not read_other:
                raise mismatch("an object", data)
            return read_other(data)
        cls = implied
        if by_tag and "type" in data:
            data = dict(data)
            tag = data.pop("type")
            if not (isinstance(tag, str) and tag in by_tag):
                raise mismatch(" or ".join(map(repr, by_tag)), tag, "type")
            cls = by_tag[tag]
        if cls is None:
            raise FormatError("required field is missing", "type")
        layout = ToolResultWithParts if cls is ToolResult and "parts" in data else LAYOUTS[cls]
        try:
            stored = _layout_hook(layout)(data, layout)
            return stored if layout is cls and cls not in HAVE_A_STATE else from_layout(stored, cls)
        except Exception as error:  # cattrs' group of faults, or whatever the class's own checks raise.
            raise _first_fault(error) from None

    return hook


def other_member(hint: Any) -> Any:
    """The member of a union that is neither a stored class nor `None`, if it has one."""
    return next((member for member in members_of(hint) if member is not type(None) and not classes_of(member)), None)


def _shared_value(value: object, classes: tuple[type, ...]) -> object:
    if not isinstance(value, classes):
        raise mismatch(" or ".join(cls.__name__ for cls in classes), value)
    return value


@functools.cache
def _layout_hook(layout: type[attrs.AttrsInstance]) -> Hook:
    fields: list[Any] = stored_fields(layout)
    hooks: dict[str, Any] = {each.name: cattrs.override(struct_hook=hook_for(each.type)) for each in fields}
    generic = {variable.__name__: Any for variable in getattr(layout, "__parameters__", ())}
    return make_dict_structure_fn_from_attrs(
        fields, layout, _converter, generic, _cattrs_forbid_extra_keys=True, **hooks
    )


_LEAVES: dict[Any, Hook] = {
    Any: lambda data, _=None: copy_payload(data),
    str: _checked("a string", lambda data: isinstance(data, str), usual=str),
    bool: _checked("true or false", lambda data: isinstance(data, bool), usual=bool),
    int: _checked("an integer", _is_integer, usual=int),
    float: _checked("a number", lambda data: _is_finite(data) or _is_integer(data)),
    bytes: _bytes,
    Decimal: _decimal,
}
