"""The draft: a native request under construction, which remembers who wrote what."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar, cast

from attrs import field, frozen

from llmcore.errors import InvalidRequestError
from llmcore.values import JSON, JSONObject

from .slots import CONFLICT, Merge, Path, Slot

BodyT = TypeVar("BodyT")

# Headers live beside the body's keys, under a name that JSON cannot spell by accident.
_HEADERS = "\0headers"


@frozen
class Draft(Generic[BodyT]):
    """An immutable native body and its headers. Every method returns a new draft and leaves its input alone.

    `write` and `default` add, under the slot's law. `rewrite`, `move` and `remove` are for a quirk that must change
    what is already there.
    """

    _laws: Mapping[Slot, Merge] = field(eq=False, repr=False)
    _writer: str = field(default="", eq=False, repr=False)
    _tree: dict[str, JSON] = field(factory=dict, repr=False)
    _writers: Mapping[Path | Slot, str] = field(factory=dict, eq=False, repr=False)

    @property
    def body(self) -> BodyT:
        """The body so far. Treat it as read-only."""
        return cast(BodyT, {key: value for key, value in self._tree.items() if key != _HEADERS})

    @property
    def headers(self) -> dict[str, str]:
        """The headers so far, with names in lower case."""
        written = self._tree.get(_HEADERS, {})
        return {name: ",".join(value) if isinstance(value, list) else value for name, value in written.items()}

    def signed(self, writer: str) -> Self:
        """The same draft, with later writes put down to `writer`."""
        return type(self)(self._laws, writer, self._tree, self._writers)

    def get(self, *path: str) -> JSON:
        """The value at a path of keys, or `None`."""
        value: JSON = self._tree
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def write(self, slot: Slot, piece: Mapping[str, Any]) -> Self:
        """Merge in a piece of the body. Keys whose value is `None` are skipped.

        Raises `InvalidRequestError`, naming both writers, where the slot's law finds a conflict.
        """
        law = self._laws[slot]
        if law.once and slot in self._writers:
            raise self._conflict(slot, f"the {slot} slot", self._writers[slot])
        return self._merged(slot, piece, law)

    def default(self, slot: Slot, piece: Mapping[str, Any]) -> Self:
        """Write only the keys that nobody has written, so that the caller's explicit intent wins."""
        return self._merged(slot, piece, _KEEP)

    def rewrite(self, *path: str, using: Callable[[Any], JSON]) -> Self:
        """Replace the value at a path, if there is one, with a function of it. A result of `None` removes it."""
        value = self.get(*path)
        if value is None:
            return self
        return type(self)(self._laws, self._writer, _replaced(self._tree, path, using(value)), self._writers)

    def remove(self, *path: str) -> Self:
        """Take out the value at a path, and the objects that this leaves empty."""
        return self.rewrite(*path, using=lambda _: None)

    def move(self, slot: Slot, old: str, new: str) -> Self:
        """Rename a top-level key."""
        return self.remove(old).write(slot, {new: self._tree[old]}) if old in self._tree else self

    def _merged(self, slot: Slot, piece: Mapping[str, Any], law: Merge) -> Self:
        if slot is Slot.HEADERS:
            piece = {_HEADERS: {name.lower(): value for name, value in piece.items() if value is not None}}
        writers = {**self._writers, slot: self._writer}
        return type(self)(self._laws, self._writer, self._merge(slot, law, writers, self._tree, piece, ()), writers)

    def _merge(
        self, slot: Slot, law: Merge, writers: dict[Path | Slot, str], old: JSONObject, new: JSONObject, above: Path
    ) -> dict[str, JSON]:
        """Not a closure: one that calls itself is a cycle, which would leave every body to the garbage collector."""
        merged = dict(old)
        for key, value in new.items():
            if value is None:
                continue
            path = (*above, key)
            if key not in old:
                merged[key], writers[path] = value, self._writer
            elif isinstance(old[key], dict) and isinstance(value, dict) and law.descends(path):
                merged[key] = self._merge(slot, law, writers, old[key], value, path)
            elif (settled := law.combine(old[key], value)) is not CONFLICT:
                merged[key] = settled
            else:
                first = next(writers[path[:end]] for end in range(len(path), 0, -1) if path[:end] in writers)
                raise self._conflict(slot, ".".join(path).lstrip("\0"), first)
        return merged

    def _conflict(self, slot: Slot, place: str, first: str) -> InvalidRequestError:
        return InvalidRequestError(
            f"{first} and {self._writer} both set {place} (the law of the {slot} slot is "
            f"{self._laws[slot].name!r}); keep one of them",
            stage="prepare",
        )


_KEEP = Merge("first wins", lambda old, _: old)


def _replaced(tree: dict[str, JSON], path: Path, value: JSON) -> dict[str, JSON]:
    key, *rest = path
    if rest:
        value = _replaced(tree[key], tuple(rest), value) or None
    return {name: item for name, item in tree.items() if name != key} if value is None else {**tree, key: value}
