"""Reading JSON that somebody else wrote: standard numbers only, bounded nesting, whole characters."""

import gc
import json
import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal

import msgspec

from .fields import JSON

MAX_NESTING = 200

_CONTAINERS = frozenset({dict, list})
_SURROGATE = re.compile("[\ud800-\udfff]")


class Rounded(float):
    """A number that was written with more digits than a float keeps. Its `repr` has them all."""

    literal: str

    def __repr__(self) -> str:
        return self.literal


def _finite(literal: str) -> float:
    if not math.isfinite(value := float(literal)):
        raise ValueError(f"{literal:.20} is not a JSON number")
    if len(literal) <= sys.float_info.dig or not value or Decimal(repr(value)) == Decimal(literal):
        return value
    rounded = Rounded(value)
    rounded.literal = literal
    return rounded


_quick_decode = msgspec.json.Decoder(float_hook=_finite).decode
_DECODERS = {
    strict: json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=strict).decode
    for strict in (True, False)
}


def _decode(text: str, strict: bool) -> JSON:
    try:
        return _quick_decode(text)
    except ValueError:
        pass
    # Slower, but it takes the halves of a surrogate pair that providers split across deltas, and words the errors.
    return _DECODERS[strict](text)


class NestingError(ValueError):
    """JSON nested past the limit."""


def parse_json(text: str, max_nesting: int = MAX_NESTING, *, strict: bool = True) -> JSON:
    """Parse JSON text. Raises `ValueError` if it is malformed or nested too deeply. `strict` is that of `json`."""
    try:
        value = _decode(text, strict)
    except RecursionError:
        pass
    else:
        # Two brackets make a level, so short text needs no walk.
        if len(text) <= 2 * max_nesting or not _nested_beyond(value, max_nesting):
            return value
    raise NestingError(f"JSON is nested more than {max_nesting} levels deep")


def json_or_text(text: str) -> JSON:
    """The JSON that the text holds, or else the text."""
    try:
        return parse_json(text)
    except ValueError:
        return text


def as_text(value: JSON, default: Callable[[object], JSON] | None = None) -> str:
    """Text as it is, and anything else as JSON. `default` is that of `json.dumps`."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=default)


def _nested_beyond(parsed: JSON, limit: int) -> bool:
    level: list[object] = [[parsed]]
    for _ in range(limit + 1):
        # The members of plain lists and dicts, many times faster than a loop. Of anything else it would give the class.
        level = [item for item in gc.get_referents(*level) if type(item) in _CONTAINERS]
        if not level:
            return False
    return True


def mend_text(text: str) -> str:
    """Join the halves of surrogate pairs and turn lone ones into U+FFFD. Clean text comes back as the same object."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def mend_json(value: JSON) -> JSON:
    """A copy of `value` with `mend_text` applied to every string and key."""
    return map_strings(value, mend_text)


def map_strings(value: JSON, change: Callable[[str], str]) -> JSON:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return value
