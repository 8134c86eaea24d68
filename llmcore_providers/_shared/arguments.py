"""The arguments of hosted tools."""

from collections.abc import Sequence


def listed(names: str | Sequence[str] | None) -> list[str] | None:
    """One name or several, as a list."""
    return None if names is None else [names] if isinstance(names, str) else list(names)
