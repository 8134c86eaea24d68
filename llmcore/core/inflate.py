"""Undoing a response's content encoding in pieces, so that a small bomb cannot take much memory."""

import zlib
from collections.abc import Callable, Iterable, Iterator

from llmcore.errors import InvalidProviderOutputError

_PIECE_BYTES = 2**16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def inflater(content_encoding: str) -> Callable[[bytes], Iterable[bytes]]:
    """A function from each raw chunk of one body to the plain pieces in it."""
    if content_encoding.strip().lower() not in ("gzip", "x-gzip", "deflate"):
        return lambda chunk: (chunk,)
    member = zlib.decompressobj(_GZIP_OR_ZLIB)

    def inflate(chunk: bytes) -> Iterator[bytes]:
        nonlocal member
        while True:
            try:
                piece = member.decompress(chunk, _PIECE_BYTES)
            except zlib.error as error:
                raise InvalidProviderOutputError(f"the response's compression is broken: {error}") from None
            yield piece
            chunk = member.unused_data if member.eof else member.unconsumed_tail
            if member.eof:  # Some proxies compress each chunk on its own.
                member = zlib.decompressobj(_GZIP_OR_ZLIB)
            if not chunk and len(piece) < _PIECE_BYTES:
                return

    return inflate
