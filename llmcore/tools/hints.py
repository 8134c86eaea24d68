"""Reading annotations: evaluating the postponed ones, and filling in type variables."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

from attrs import field, frozen

from .shapes import UnsupportedError


@frozen
class Scope:
    """Where an annotation was written: the names that it can use, and what its type variables stand for."""

    module: dict[str, Any] = field(factory=dict)
    names: Mapping[str, Any] = field(factory=dict)
    variables: Mapping[Any, Any] = field(factory=dict)

    def resolve(self, annotation: Any) -> Any:
        # Evaluating one at a time lets the error name its field, and spares the annotations that do not matter.
        holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
        try:
            hint = get_type_hints(holder, self.module, dict(self.names), include_extras=True)["hint"]
        except Exception as error:
            raise UnsupportedError(f"cannot evaluate the annotation {annotation!r}: {error}") from None
        return _substitute(hint, self.variables)


def scope_of(owner: Any, variables: Mapping[Any, Any] | None = None) -> Scope:
    """The scope of the annotations of a function, a class or a type alias."""
    module = getattr(owner, "__globals__", None) or getattr(sys.modules.get(owner.__module__), "__dict__", {})
    names = dict(_enclosing_names(owner, module))
    names.update((variable.__name__, variable) for variable in getattr(owner, "__type_params__", ()))
    if isinstance(owner, type):
        names.update((name, member) for name, member in vars(owner).items() if isinstance(member, type))
    if not inspect.isroutine(owner):
        names[owner.__name__] = owner
    return Scope(module, names, variables or {})


def _enclosing_names(owner: Any, module: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The locals of the functions that `owner` was defined in. Python keeps them only while those still run."""
    qualname = getattr(owner, "__qualname__", "")
    frames = []
    frame = inspect.currentframe() if "<locals>" in qualname else None
    while frame := frame and frame.f_back:
        if frame.f_globals is module and qualname.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            frames.append(frame)
    for frame in reversed(frames):
        yield from frame.f_locals.items()
    if inspect.isfunction(owner):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:  # Not assigned yet.
                continue


def _substitute(hint: Any, variables: Mapping[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return variables.get(hint, hint)
    # A bare generic class leaves its variables open. Subscripting a pydantic model makes a class too.
    if get_origin(hint) is None:
        parameters = getattr(hint, "__pydantic_generic_metadata__", {}).get("parameters", ())
    else:
        parameters = getattr(hint, "__parameters__", ())
    if not any(parameter in variables for parameter in parameters):
        return hint
    return hint[tuple(variables.get(parameter, parameter) for parameter in parameters)]


def variables_by_class(hint: Any) -> dict[type, dict[Any, Any]]:
    """What the type variables stand for in a class such as `Page[User]` and in each of its bases, nearest first."""
    cls = get_origin(hint) or hint
    variables = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint), strict=False))
    found = {cls: variables}
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        if isinstance(get_origin(base) or base, type):
            found.update(variables_by_class(_substitute(base, variables)))
    return found


def split_annotated(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type without its `Annotated` extras, and those."""
    return (hint.__origin__, hint.__metadata__) if get_origin(hint) is Annotated else (hint, ())
