"""llmcore's values as Temporal payloads.

A payload is the value's `llmcore.schema` JSON, with a line to itself for each part of a message and each tool's
definition. So a tool's result is the same line in its outcome, in every later step and in the run's result, and
`blobs` can keep it once.
"""

import json
from typing import Any, get_args

from temporalio.api.common.v1 import Payload
from temporalio.converter import CompositePayloadConverter, EncodingPayloadConverter, PayloadConverter

from llmcore import schema
from llmcore.errors import bad_argument
from llmcore.schema.layouts import LAYOUTS, TAGS, VERSION
from llmcore.schema.writing import stored_class, write
from llmcore.values import JSON, Part, ToolDefinition

ENCODING = "json/llmcore"

_CLASSES = {cls.__name__: cls for cls in LAYOUTS}
_OWN_LINE = tuple(TAGS[cls] for cls in (*get_args(Part), ToolDefinition))
# These differ from step to step. At the end, they leave the steps' texts with a long beginning in common.
_LAST = ("turn", "key", "call")
_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class ValueConverter(EncodingPayloadConverter):
    """Converts a value or an error, or a list with some. The payload names their classes, so no hint is needed."""

    @property
    def encoding(self) -> str:
        return ENCODING

    def to_payload(self, value: Any) -> Payload | None:
        several = isinstance(value, list | tuple)
        values = value if several else [value]
        names = [cls.__name__ if (cls := stored_class(each)) else None for each in values]
        if not any(names):
            return None
        try:
            # Unlike `schema.encode`, this does not read the document back: a workflow task has little time.
            documents = [_in_lines(_document(each) if stored_class(each) else each) for each in values]
        except (TypeError, ValueError, RecursionError):
            schema.dumps(value)  # It names the place.
            raise
        text, classes = (f"[{','.join(documents)}]", names) if several else (documents[0], names[0])
        return payload_of(text.encode(), _compact(classes))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        classes = json.loads(classes_in(payload))
        if isinstance(classes, str):
            return schema.loads(payload.data, _class(classes))
        items = zip(json.loads(payload.data), classes, strict=True)
        return [schema.decode(data, _class(name)) if name else data for data, name in items]


def payload_of(data: bytes, classes: str) -> Payload:
    return Payload(metadata={"encoding": ENCODING.encode(), "classes": classes.encode()}, data=data)


def classes_in(payload: Payload) -> str:
    return payload.metadata["classes"].decode()


def holds_values(payload: Payload) -> bool:
    """Whether the payload is just as `payload_of` made it, which it is not after a codec."""
    return set(payload.metadata) == {"encoding", "classes"} and payload.metadata["encoding"] == ENCODING.encode()


def with_values(base: type[PayloadConverter]) -> type[PayloadConverter]:
    """A converter that takes llmcore's values, and leaves all others to `base`."""
    if not issubclass(base, CompositePayloadConverter):
        problem = f"the client's payload converter must be a CompositePayloadConverter, which {base.__name__} is not"
        raise bad_argument(problem)

    class WithValues(base):  # type: ignore[valid-type, misc]
        def __init__(self) -> None:
            super().__init__()
            CompositePayloadConverter.__init__(self, ValueConverter(), *self.converters.values())

    return WithValues


def _class(name: str) -> Any:
    if name not in _CLASSES:
        raise bad_argument(f"cannot load a {name!r:.80}, which this llmcore lacks; upgrade")
    return _CLASSES[name]


def _document(value: object) -> JSON:
    return {"version": VERSION, **dict(sorted(write(value).items(), key=lambda field: field[0] in _LAST))}


def _in_lines(data: JSON) -> str:
    if isinstance(data, list):
        return "[" + ",\n".join([_in_lines(item) for item in data]) + "]"
    if not isinstance(data, dict):
        return _compact(data)
    if data.get("type") in _OWN_LINE:
        return f"\n{_compact(data)}\n"
    return "{" + ",".join([f"{json.encoder.encode_basestring_ascii(k)}:{_in_lines(v)}" for k, v in data.items()]) + "}"
