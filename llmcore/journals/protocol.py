"""What llmcore needs from the place where a journal is kept, and how it calls that."""

import inspect
from collections.abc import Awaitable, Sequence
from typing import Any, Protocol

import trio
from attrs import field, frozen

from llmcore.environment import current_environment, once_per_run
from llmcore.errors import JournalError, LLMError, bad_argument

# Sync tools fill Trio's own limiter for as long as they like, and must not keep a run from writing.
_THREADS = 16

_LONGEST_ID = 500


@frozen
class Entry:
    """One row of a journal.

    Attributes:
        revision: Its number. The first is 1, and there are no gaps.
        run: What `Journal.find` looks it up by: 32 characters made from the run's `id`, or `None` if that has none.
        finished: Whether the run had ended, rather than going on, waiting or having failed.
        text: What `Journal.read` must give back unchanged. It is ASCII.
    """

    revision: int
    run: str | None
    finished: bool
    text: str = field(repr=False)


class Journal(Protocol):
    """One conversation's entries, and who may add to them. Implement it to keep runs in your own database.

    Each method may be sync or async. Sync ones are called in worker threads, and not always in the same one.
    An exception from any of them becomes a `JournalError`.
    """

    def claim(self, writer: str) -> bool | Awaitable[bool]:
        """Make `writer` the only one who may append, or return `False` if another has the claim and is alive."""

    def release(self, writer: str) -> Awaitable[None] | None:
        """End the claim of `writer`. If it has none, do nothing."""

    def append(self, writer: str, entry: Entry) -> bool | Awaitable[bool]:
        """Store the entry durably, or return `False` if `writer` has no claim or the revision exists.

        The check and the write must be one transaction.
        """

    def latest(self) -> int | Awaitable[int]:
        """The highest revision, or 0 if there is none."""

    def read(self, first: int, last: int) -> Sequence[str] | Awaitable[Sequence[str]]:
        """The `text` of the entries from revision `first` through `last`, in order."""

    def find(self, run: str) -> Sequence[int] | Awaitable[Sequence[int]]:
        """The revisions of the entries that have this `run`."""


_METHODS = ("claim", "release", "append", "latest", "read", "find")


def checked_journal(journal: Any) -> Journal:
    if missing := [name for name in _METHODS if not callable(getattr(journal, name, None))]:
        raise bad_argument(
            'journal must be a Journal, such as llmcore.journals.SQLite("runs.db").journal("run-7"); '
            f"a {type(journal).__name__} has no method {missing[0]}"
        )
    return journal  # type: ignore[no-any-return]


def checked_id(id: object) -> str:
    """An id that every store can keep."""
    if (
        isinstance(id, str)
        and 0 < len(id) <= _LONGEST_ID
        and "\0" not in id
        and id.encode(errors="replace").decode() == id
    ):
        return id
    raise bad_argument(f"a journal's id must be text of 1 to {_LONGEST_ID} characters with no NUL, not {id!r:.80}")


def name_of(journal: object) -> str:
    """How errors refer to it. Its `repr` might hold a password."""
    id = getattr(journal, "id", None)
    return f"the journal {id!r}" if isinstance(id, str) else "the journal"


async def ask(journal: object, method: str, *arguments: object) -> Any:
    """Call one of a journal's methods without blocking an event loop. It raises only `LLMError`s."""
    function = getattr(journal, method)
    try:
        if inspect.iscoroutinefunction(function):
            await trio.lowlevel.checkpoint()
            returned = function(*arguments)
        else:
            returned = await trio.to_thread.run_sync(function, *arguments, limiter=_thread_limiter())
        return await current_environment().settle(returned)
    except LLMError:
        raise
    except Exception as cause:
        raise failure(f"{name_of(journal)} failed in {method}", cause) from cause


def failure(what: str, cause: Exception) -> JournalError:
    return JournalError(f"{what}: {type(cause).__name__}: {cause}", stage="journal")


@once_per_run
def _thread_limiter() -> trio.CapacityLimiter:
    return trio.CapacityLimiter(_THREADS)
