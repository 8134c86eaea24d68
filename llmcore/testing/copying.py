"""Copying a response as it is read, and taking credentials out of the copy. `record` and the CLI both do that."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self, cast

import httpx

from llmcore.errors import InvalidProviderOutputError
from llmcore.provider.secrets import redact
from llmcore.reading.inflate import inflater
from llmcore.values import ReasoningDeltaEvent, TextDeltaEvent, ToolInputDeltaEvent, TurnEvent


class Unredactable(AssertionError):
    """A response holds a credential in a form that cannot be taken out."""


def copied(response: httpx.Response, keep: Callable[[bytes], None]) -> httpx.Response:
    """The same response. When it is closed, `keep` gets as much of its body as was read, decompressed."""
    return httpx.Response(response.status_code, headers=response.headers, stream=_CopiedBody(response, keep))


def redacted_body(body: bytes, content_type: str, secrets: Sequence[str]) -> bytes:
    # Latin-1 gives each byte a character and takes it back unchanged.
    clean: bytes = redact(body.decode("latin-1"), secrets).encode("latin-1")
    if clean != body and "amazon.eventstream" in content_type:
        raise Unredactable("the response holds a credential inside a frame with a checksum")
    return clean


def check_not_spelled_out(body: bytes, events: Iterable[TurnEvent], secrets: Sequence[str]) -> None:
    """Raise `Unredactable` if a redacted body, which gives these events, still shows a secret to whoever decodes it."""
    blocks = defaultdict(list)
    for event in events:
        if isinstance(event, TextDeltaEvent | ReasoningDeltaEvent | ToolInputDeltaEvent):
            blocks[event.type, event.id].append(event.text)
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), body.decode("latin-1"))
    decoded = [unescaped, *map("".join, blocks.values())]
    if redact(decoded, secrets) != decoded:
        raise Unredactable("the response spells out a credential in pieces or in escapes")


class _CopiedBody(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, keep: Callable[[bytes], None]) -> None:
        stream = cast(httpx.AsyncByteStream, response.stream)
        self._stream, self._chunks, self._keep = stream, aiter(stream), keep
        self._encoding = response.headers.get("content-encoding", "")
        self._received = bytearray()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._received += chunk
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
        with suppress(InvalidProviderOutputError):  # Broken compression: the call has failed, with no body to keep.
            self._keep(b"".join(inflater(self._encoding)(bytes(self._received))))
