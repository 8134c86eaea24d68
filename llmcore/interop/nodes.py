"""Reading JSON that came from outside, with errors that say where it is wrong."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from attrs import frozen

from llmcore.errors import bad_argument
from llmcore.values import JSON

_KIND_NAMES: dict[type, str] = {str: "a string", bool: "true or false", list: "a list", Mapping: "an object"}


@frozen
class Node:
    """A value with its place in the whole. A missing field reads as null."""

    value: JSON
    path: str

    def __getitem__(self, name: str) -> "Node":
        return Node(self.of(Mapping).get(name), f"{self.path}.{name}")

    def of(self, kind: type) -> Any:
        return self.value if isinstance(self.value, kind) else self.refuse(_KIND_NAMES[kind])

    def optional_text(self) -> str:
        return "" if self.value is None else self.of(str)

    def one_of(self, choices: Iterable[str]) -> str:
        if self.value not in list(choices):
            self.refuse("one of " + ", ".join(map(repr, choices)))
        return str(self.value)

    def items(self) -> "Iterator[Node]":
        items = () if self.value is None else self.value if isinstance(self.value, tuple) else self.of(list)
        return (Node(item, f"{self.path}[{index}]") for index, item in enumerate(items))

    def refuse(self, expected: str) -> NoReturn:
        found = "missing or null" if self.value is None else f"{self.value!r:.60}"
        raise bad_argument(f"{self.path} must be {expected}, but is {found}")
