"""Addresses and headers from the environment, under the names and with the meanings that each maker's SDK gives them.

Nothing is read until a request is prepared.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from llmcore import InvalidRequestError
from llmcore.provider import Model


def variable(*names: str) -> str:
    """The value of the first of these variables that is not blank, or else `""`."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def joined(url: str, path: str) -> str:
    """The URL ending in this path, before its query. It may do so already."""
    base, mark, query = url.partition("?")
    return base.rstrip("/").removesuffix(path) + path + mark + query


def under(path: str) -> Callable[[str], str]:
    """The meaning of a variable that leaves out the end of the base URL, such as `/v1`."""
    return lambda url: joined(url, path)


class Address(str):
    """A `base_url` that a variable overrides, if it is set. As a string, it is the vendor's own.

    The variable belongs to this value and not to the provider, so whatever replaces `base_url` is rid of it too.
    """

    name: str
    meaning: Callable[[str], str]

    def unless(self, name: str, meaning: Callable[[str], str] = str) -> Self:
        """This address, unless the variable `name` is set: then `meaning` makes the base URL from its value."""
        address = type(self)(self)
        address.name, address.meaning = name, meaning
        return address

    def __call__(self, _: Model) -> str:
        return address_in(self.name, self.meaning) or str(self)


def address_in(name: str, meaning: Callable[[str], str] = str) -> str:
    """The URL that a variable gives, or `""`. Raises `InvalidRequestError` if it holds something else."""
    if not (value := variable(name)):
        return ""
    try:
        if (url := meaning(value)).lower().startswith(("http://", "https://")):
            return url
    except ValueError:
        pass
    # The value is not shown: it may be a key that was pasted into the wrong variable.
    raise InvalidRequestError(f"{name} must be an address such as https://host:port")


def url_from(name: str) -> Callable[[Model], str]:
    """A `base_url` for a provider that has no address but this variable's."""

    def base_url(model: Model) -> str:
        if url := address_in(name):
            return url
        raise InvalidRequestError(f"{model.provider.id} has no address; set {name}, or pass base_url to configure()")

    return base_url


def headers_from(lines: str, single: Mapping[str, str] | None = None) -> Callable[[], dict[str, str]]:
    """The `default_headers` in the variable `lines`, as `Name: value` on each, and in those that `single` maps to."""

    def headers() -> dict[str, str]:
        found = {header: value for header, name in (single or {}).items() if (value := variable(name))}
        pairs = (line.split(":", 1) for line in variable(lines).splitlines() if ":" in line)
        return found | {header.strip().lower(): value.strip() for header, value in pairs}

    return headers


def file_content(path: str) -> bytes:
    """What a file of settings or credentials holds now, which shows when it is renewed. Empty if it cannot be read."""
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except OSError:
        return b""
