"""Server-sent events, and the bare JSON error with which Google breaks a stream off."""

import re
from collections.abc import Iterable, Iterator

from llmcore.provider import Frame, SSEFramer

_BARE_ERROR = re.compile(rb'^\{\s*"error"\s*:', re.MULTILINE)
_LONGEST_ERROR = 2**14


class GeminiFramer:
    """A `Framer` that also yields an error object at the end of the body, which has no `data:` before it."""

    def __init__(self) -> None:
        self._events = SSEFramer()
        self._tail = bytearray()

    def feed(self, chunk: bytes) -> Iterable[Frame]:
        """The events that this chunk completes."""
        self._tail += chunk
        del self._tail[:-_LONGEST_ERROR]
        return self._events.feed(chunk)

    def close(self) -> Iterator[Frame]:
        """The last event, and the error if there is one."""
        yield from self._events.close()
        if error := _BARE_ERROR.search(self._tail):
            yield Frame(self._tail[error.start() :].decode(errors="replace"))
