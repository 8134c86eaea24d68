"""Entries back to states and messages. No rule of a run is replayed: the changes are applied to plain data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import attrs

from llmcore.errors import JournalError, bad_argument
from llmcore.runs import RunState
from llmcore.schema.reading import FormatError, read
from llmcore.schema.sharing import sharing
from llmcore.values import JSON, Message

from .changes import apply
from .entries import Body, NewerEntryError, Skipped, kept_ranges, unpack
from .protocol import Journal, ask, name_of
from .table import Table

Watcher: TypeAlias = Callable[[Body], None] | None

_ENTRIES_AT_ONCE = 1000


class Reader:
    """A place in a journal. `size` is that of the entries from the whole one at `base` through `revision`."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.revision = self.base = self.size = 0
        self.skipped: Skipped = ()
        self.table = Table()
        self._document: JSON = None

    @staticmethod
    async def at(journal: Journal, revision: int | None = None) -> "Reader":
        """A reader at this revision, or the latest. It starts from the nearest whole entry."""
        reader, latest = Reader(journal), await ask(journal, "latest")
        if revision is None:
            revision = latest
        elif type(revision) is not int or not 1 <= revision <= latest:
            raise bad_argument(f"{name_of(journal)} has no revision {revision!r:.80}; its latest is {latest}")
        if revision:
            [text] = await reader._texts(range(revision, revision + 1))
            with reader._blaming(revision):
                earlier = range(unpack(text, revision)[0]["base"], revision)
            await reader._read(earlier)
            reader._take(text, revision)
        return reader

    async def read_conversation(self, *, before_each: Watcher = None, after_each: Watcher = None) -> None:
        """Go through the entries that make up the conversation as it is now.

        `before_each` sees a body while the reader is still at the entry before, and `after_each` once it has moved.
        """
        latest = await Reader.at(self.journal)
        for revisions in kept_ranges(latest.skipped, latest.revision):
            await self._read(revisions, before_each, after_each)

    def state(self) -> RunState[Any] | None:
        if not self.revision:
            return None
        return attrs.evolve(self._decoded(self._document, RunState), revision=self.revision)  # type: ignore[no-any-return]

    def said_in(self, body: Body) -> tuple[Message, ...]:
        """The messages that the entry which was just read adds to the transcript."""
        return self._decoded(body.get("said", []), tuple[Message, ...])  # type: ignore[no-any-return]

    async def _read(self, revisions: range, before_each: Watcher = None, after_each: Watcher = None) -> None:
        for start in range(0, len(revisions), _ENTRIES_AT_ONCE):
            page = revisions[start : start + _ENTRIES_AT_ONCE]
            for revision, text in zip(page, await self._texts(page), strict=True):
                self._take(text, revision, before_each, after_each)

    def _take(self, text: str, revision: int, before_each: Watcher = None, after_each: Watcher = None) -> None:
        with self._blaming(revision):
            body, values = unpack(text, revision)
            if before_each:
                before_each(body)
            if "state" in body:
                self.base, self.size, self.table = revision, 0, Table()
                self._document, self.skipped = body["state"], body.get("skipped", ())
            if body["base"] != self.base:
                raise ValueError(f"it does not follow from entry {self.base}")
            for change in body.get("changes", ()):
                apply(self._document, change)
        self.table.texts += values
        self.revision, self.size = revision, self.size + len(text)
        if after_each:
            after_each(body)

    def _decoded(self, data: JSON, hint: Any) -> Any:
        with self._blaming(self.revision), sharing(self.table):
            return read(data, hint)

    async def _texts(self, revisions: range) -> list[str]:
        texts = list(await ask(self.journal, "read", revisions[0], revisions[-1]))
        if len(texts) == len(revisions):
            return texts
        if len(revisions) > 1:  # Halving finds the entry to name.
            half = len(revisions) // 2
            return await self._texts(revisions[:half]) + await self._texts(revisions[half:])
        raise self._error(revisions[0], "is missing")

    @contextmanager
    def _blaming(self, revision: int) -> Iterator[None]:
        """Whatever cannot be read in the block is an error that names this entry."""
        try:
            yield
        except NewerEntryError as cause:
            raise self._error(revision, f"was written by a newer llmcore, so upgrade: {cause}") from None
        except FormatError as cause:
            problem = f"is damaged, or was written by a newer llmcore: {cause.refusal('load')}"
            raise self._error(revision, problem) from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as cause:
            raise self._error(revision, f"is damaged: {cause}") from None

    def _error(self, revision: int, problem: str) -> JournalError:
        return JournalError(f"entry {revision} of {name_of(self.journal)} {problem}", stage="journal")
