"""Structured output: the schema to ask for, and the decoder for the answer."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, get_origin, overload

from attrs import evolve, frozen
from typing_extensions import TypeForm, TypeVar

from llmcore.errors import bad_argument
from llmcore.values import JSON, JSONObject, OutputSchema, OutputStrategy

from .compiler import compiled
from .hints import Scope, split_annotated
from .local import checked_name
from .repairs import decode_repairing
from .schemas import covers
from .shapes import Decoder
from .validation import validating_decoder

T = TypeVar("T", covariant=True, default=Any)


@contextmanager
def _checking_output() -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise bad_argument(f"output: {error}") from None


@frozen(init=False)
class Output(Generic[T]):
    """A type or JSON Schema for `output=`, with options.

    Attributes:
        type: The type or JSON Schema.
        strategy: How to obtain it: `"native"`, `"tool"` or `"text"`. By default, the best that the model has.
        name: The name that the model sees.
        retries: How often a run may show the model its mistake and ask again. Each time is a turn like any other.
        validate: A sync function of the decoded value that rejects it by raising `ValueError`, whose message the model
            sees, or by returning `False`. It is not stored, so pass it again on resuming.
    """

    type: Any
    strategy: OutputStrategy | None
    name: str | None
    retries: int
    validate: Callable[[Any], object] | None

    @overload
    def __init__(
        self: "Output[Any]",
        type: JSONObject | OutputSchema,
        strategy: OutputStrategy | None = None,
        *,
        name: str | None = None,
        retries: int = 0,
        validate: Callable[[Any], object] | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        type: TypeForm[T],
        strategy: OutputStrategy | None = None,
        *,
        name: str | None = None,
        retries: int = 0,
        validate: Callable[[T], object] | None = None,
    ) -> None: ...
    def __init__(
        self,
        type: Any,
        strategy: OutputStrategy | None = None,
        *,
        name: str | None = None,
        retries: int = 0,
        validate: Callable[[Any], object] | None = None,
    ) -> None:
        with _checking_output():
            checked_name(OutputSchema({}, "output" if name is None else name, strategy, retries=retries).name)
            if validate is not None and (not callable(validate) or inspect.iscoroutinefunction(validate)):
                raise ValueError(f"validate must be a sync function of the output, not {validate!r:.80}")
        self.__attrs_init__(type, strategy, name, retries, validate)

    def decode(self, data: JSON) -> T:
        """The value for JSON such as a stored result's `output`. Raises `InvalidRequestError` if it does not fit."""
        schema, decoder = resolve_output(self)
        with _checking_output():
            value: T = decode_repairing(data, schema.schema, decoder or validating_decoder(schema.schema))[1]
        return value


def resolve_output(output: Any) -> tuple[OutputSchema, Decoder | None]:
    """The schema for an `output=` argument, and its decoder if it is a type. Raises `InvalidRequestError`."""
    if isinstance(output, Output):
        schema, decoder = resolve_output(output.type)
        chosen = {name: getattr(output, name) or getattr(schema, name) for name in ("name", "strategy", "retries")}
        return evolve(schema, **chosen), decoder
    with _checking_output():
        if isinstance(output, Mapping):
            output = OutputSchema(output)
        if isinstance(output, OutputSchema):
            checked_name(output.name)
            validating_decoder(output.schema)
            return output, None
        if isinstance(output, str):
            raise ValueError(f"expected a type or a JSON Schema, not the string {output!r:.80}")
        hint = Scope().resolve(output)
        shape = compiled(lambda compiler: compiler.shape(hint, Scope()))
        return OutputSchema(shape.schema, _name_of(hint)), shape.decode


def is_revision_of(stored: OutputSchema, output: OutputSchema) -> bool:
    """Whether `output` is of the type that a request was stored with, which may since have been reworded or widened."""
    return output.schema == stored.schema or (output.name == stored.name and covers(output.schema, stored.schema))


def _name_of(hint: Any) -> str:
    bare = split_annotated(hint)[0]
    named = get_origin(bare) or bare
    if named.__module__ in ("builtins", "types", "typing", "collections.abc") or not hasattr(named, "__name__"):
        return "output"
    return re.sub(r"[^a-zA-Z0-9_-]+", "_", named.__name__).strip("_")[:64] or "output"


def schema_decoder(schema: JSONObject) -> Decoder:
    """A decoder that returns what an output's schema admits unchanged. A broken schema is an `InvalidRequestError`."""
    with _checking_output():
        return validating_decoder(schema)
