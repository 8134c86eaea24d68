"""Citations from grounding metadata, whose offsets count bytes where a `Citation` counts characters."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

from attrs import define, field

from llmcore import Citation
from llmcore.provider import Context, mend_json, mend_text
from llmcore_providers._toolkit.content import json_text, unknown_fields

from .native import CitationMetadata, GroundingChunk, GroundingMetadata, GroundingSupport, Segment, Source

_Span: TypeAlias = tuple[int, int]

_READ = ("uri", "sourceUri", "title", "text", "pageNumber", "ragChunk")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
# Offsets may count from the start of a part, which a stream does not mark. This bounds the search for the real place.
_MAX_DRIFT = 2**16


@define
class Grounding:
    """The sources of one answer. They are spread over the stream, and may come before the text that uses them."""

    reports: list[GroundingMetadata] = field(factory=list)
    _chunks: list[GroundingChunk] = field(factory=list)
    _supports: list[GroundingSupport] = field(factory=list)
    _recited: list[tuple[Source, Segment]] = field(factory=list)

    def add(self, metadata: GroundingMetadata) -> None:
        """Note search results."""
        self.reports.append(metadata)
        self._chunks += metadata.get("groundingChunks") or ()
        self._supports += metadata.get("groundingSupports") or ()

    def add_recitations(self, metadata: CitationMetadata) -> None:
        """Note sources that the answer repeats."""
        for recited in metadata.get("citationSources") or metadata.get("citations") or ():
            self._recited.append(({"uri": recited.get("uri"), "title": recited.get("title")}, recited))

    def __bool__(self) -> bool:
        return bool(self._chunks or self._recited)

    def citations(self, text: str, context: Context) -> list[Citation]:
        """One citation for each use of a source in the answer's `text`, and one with no span for each unused source."""
        data = mend_text(text).encode()
        uses = [(source, _span(segment, data)) for source, segment in self._uses() if source]
        characters = _character_offsets(data, (offset for _, span in uses if span for offset in span))
        distinct = {(json_text(source), span): (source, span) for source, span in uses}
        return [
            _citation(mend_json(source), [characters[offset] for offset in span or ()], context)
            for source, span in distinct.values()
        ]

    def _uses(self) -> Iterator[tuple[Source | None, Segment]]:
        sources = {
            index: chunk.get("web") or chunk.get("retrievedContext") or chunk.get("maps") or chunk.get("image")
            for index, chunk in enumerate(self._chunks)
        }
        unused = dict(sources)
        for support in self._supports:
            for index in support.get("groundingChunkIndices") or ():
                unused.pop(index, None)
                yield sources.get(index), support.get("segment") or {}
        yield from self._recited
        for source in unused.values():
            yield source, {}


def _citation(source: Source, span: list[int], context: Context) -> Citation:
    """What a `Citation` has no field for, such as a file's `customMetadata`, is its provider metadata."""
    page, last_page = _pages(source)
    rest = unknown_fields(source, *_READ)
    return Citation(
        source.get("uri") or source.get("sourceUri"),
        source.get("title"),
        source.get("text"),
        *span,
        page=page,
        last_page=last_page,
        provider_metadata=context.stamp(source=rest) if rest else {},
    )


def _pages(source: Source) -> tuple[int | None, int | None]:
    span = (source.get("ragChunk") or {}).get("pageSpan") or {}
    first = source.get("pageNumber") or span.get("firstPage")
    return first, span.get("lastPage") or first


def _span(segment: Segment, data: bytes) -> _Span | None:
    start, end = segment.get("startIndex") or 0, segment.get("endIndex") or 0
    if quoted := mend_text(segment.get("text") or "").encode():
        start = data.find(quoted, start, start + len(quoted) + _MAX_DRIFT)
        end = start + len(quoted)
    return (start, end) if 0 <= start < end <= len(data) else None


def _character_offsets(data: bytes, offsets: Iterable[int]) -> dict[int, int]:
    characters = {0: 0}
    for before, offset in pairwise(sorted({0, *offsets})):
        characters[offset] = characters[before] + len(data[before:offset].translate(None, _CONTINUATION_BYTES))
    return characters
