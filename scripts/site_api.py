"""A Griffe extension for the reference. Griffe reads source, so this adds what only running the source shows."""

import copy
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

import attrs
import griffe

# The functions that turn a Trio entry point into a facade's, and whether what they make is async.
WRAPPERS = {"_mirrored": True, "_blocking": False, "_as_run": False, "_as_turn": False}
# Those that give one of the facade's own streams, whose class describes them.
VIEWS = {"_as_run": "RunStream", "_as_turn": "TurnStream"}


class AsImported(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        # A package that loads lazily computes its `__all__` from its stub.
        for package in (pkg, *(each for each in pkg.modules.values() if "lazy_loader" in each.members)):
            package.exports = list(pkgutil.resolve_name(package.path).__all__)
        for member in list(_defined_in(pkg)):
            if isinstance(member, griffe.Class):
                _describe_class(member)
            elif isinstance(member, griffe.Attribute) and isinstance(member.value, griffe.ExprCall):
                _describe_constant(member, member.value)


def _defined_in(module: griffe.Module) -> Iterator[griffe.Object]:
    for member in module.members.values():
        if isinstance(member, griffe.Module):
            yield from _defined_in(member)
        elif not member.is_alias and member.runtime:
            yield member


def _describe_constant(constant: griffe.Attribute, call: griffe.ExprCall) -> None:
    """Show a wrapped entry point as the function that it is, and any other constant without how it was built."""
    is_async = WRAPPERS.get(str(call.function))
    if is_async is None:
        constant.value = None
        return
    function = copy.copy(_resolved(constant.modules_collection[call.arguments[0].canonical_path]))
    function.name, function.parent, function.lineno = constant.name, constant.parent, constant.lineno
    function.labels = {"async"} if is_async else set()
    if view := VIEWS.get(str(call.function)):
        function.docstring = constant.parent[view].docstring
        function.returns = griffe.ExprName(view, constant.parent)
    constant.parent.members[constant.name] = function


def _resolved(member: griffe.Object | griffe.Alias) -> griffe.Object:
    return member.final_target if member.is_alias else member


def _describe_class(described: griffe.Class) -> None:
    """Hide how fields are declared, and give an attrs class the constructor that attrs writes for it."""
    for member in described.members.values():
        if isinstance(member, griffe.Attribute) and not isinstance(member.value, str):
            member.value = None
    if not any(each.callable_path.startswith("attrs.") for each in described.decorators):
        return
    cls = pkgutil.resolve_name(f"{described.module.path}:{described.name}")
    if "__init__" not in described.members:
        parameters = inspect.signature(cls.__init__).parameters.values()
        shown = griffe.Parameters(*(_parameter(each) for each in parameters if not each.name.startswith("_")))
        described.set_member("__init__", griffe.Function("__init__", parameters=shown))


def _parameter(parameter: inspect.Parameter) -> griffe.Parameter:
    default = "..." if parameter.default is attrs.NOTHING else repr(parameter.default)
    return griffe.Parameter(
        parameter.name,
        kind=griffe.ParameterKind[parameter.kind.name.lower()],
        default=None if parameter.default is parameter.empty else "..." if default.startswith("<") else default,
    )
