"""Each client as its documentation says to use it, with default settings.

A module has `LOOP`, the event loop that it runs on, and `connect(url, wire, job)`. That builds the client and its
messages, and returns an `Ask`: a function that makes one streamed call and passes on each piece of the answer.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

Take: TypeAlias = Callable[[str], None]
Ask: TypeAlias = Callable[[Take], Awaitable[None]]


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
