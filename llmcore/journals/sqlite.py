"""Journals in a SQLite file.

An owner's lock is SQLite's exclusive lock on an empty file beside the database, which is there while it has claims.
"""

import functools
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

from llmcore.errors import JournalError, bad_argument

from .database import TABLES, Database, check_version, shared
from .protocol import Entry
from .sql import SqlStore

_BUSY_SECONDS = 30.0


class SQLite(SqlStore):
    """A store of journals in a SQLite file, which the processes of one machine can share.

    The file is opened on first use. A new one is readable only by its owner. It is put into WAL mode, so it must be on
    a local disk. The tables' names begin with `llmcore_`, so they can live beside your own.

    Args:
        path: The file.
        read_only: Change nothing, and fail rather than create the file.
    """

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", ":memory:"):
            raise bad_argument(f"path must name a file, not {path!r:.80}; llmcore.journals.Memory() needs none")
        super().__init__(shared(_File, Path(path).expanduser().resolve(), read_only))


class _File(Database):
    def __init__(self, path: Path, read_only: bool) -> None:
        super().__init__()
        self._path, self._read_only = path, read_only
        self._connection: sqlite3.Connection | None = None
        self._holder: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._waiting: deque[tuple[Callable[[], bool], Future[bool]]] = deque()

    def append(self, journal: str, writer: str, entry: Entry) -> bool:
        """A commit waits for the disk. The threads that come meanwhile share the next one."""
        outcome: Future[bool] = Future()
        self._waiting.append((functools.partial(super().append, journal, writer, entry), outcome))
        with self._lock:
            if not outcome.done():
                self._commit([self._waiting.popleft() for _ in range(len(self._waiting))])
        return outcome.result()

    def _commit(self, batch: list[tuple[Callable[[], bool], Future[bool]]]) -> None:
        try:
            if len(batch) == 1:
                results = [batch[0][0]()]
            else:
                with self._execute("BEGIN IMMEDIATE").connection:
                    results = [write() for write, _ in batch]
        except Exception as error:
            for _, outcome in batch:
                outcome.set_exception(error)
        else:
            for (_, outcome), result in zip(batch, results, strict=True):
                outcome.set_result(result)

    def _change_claims(self, statement: str, *parameters: object) -> bool:
        """A claim need not outlast a power cut, so this does not wait for the disk."""
        connection = self._execute("PRAGMA synchronous = NORMAL").connection
        try:
            return bool(connection.execute(statement, parameters).rowcount)
        finally:
            connection.execute("PRAGMA synchronous = FULL")

    def _execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        if self._connection and self._inode != _inode(self._path):
            # SQLite would go on writing to a file that has been deleted or replaced.
            self._disconnect()
        if self._connection is None:
            self._connection = self._connect()
        return self._connection.execute(statement, parameters)

    def _connect(self) -> sqlite3.Connection:
        if not self._read_only:
            _create(self._path, 0o600)
        elif not self._path.exists():
            raise JournalError(f"there is no file {self._path}", stage="journal")
        self._inode = _inode(self._path)
        # Even to read: a connection that cannot write leaves the WAL's two files behind.
        connection = _open(self._path, "rw", _BUSY_SECONDS)
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        # Damaged text is for an entry's checksum to find, which can say which entry it is.
        connection.text_factory = functools.partial(str, errors="replace")
        is_new = not _has_tables(connection)
        if self._read_only:
            if is_new:
                raise JournalError(f"{self._path} holds no journals", stage="journal")
            connection.execute("PRAGMA query_only = ON")
            return
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        if is_new:
            connection.execute("BEGIN IMMEDIATE")
            if not _has_tables(connection):
                for statement in TABLES:
                    connection.execute(statement)
            connection.execute("COMMIT")

    def _hold(self, owner: int) -> None:
        path = self._lock_file(owner)
        _create(path, self._path.stat().st_mode & 0o666)
        self._holder = _open(path, "rw", 0)
        self._holder.execute("PRAGMA journal_mode = OFF")
        self._holder.execute("BEGIN EXCLUSIVE")

    def _let_go(self, owner: int) -> None:
        self._close_holder()
        self._lock_file(owner).unlink(missing_ok=True)

    def _is_held(self, owner: int) -> bool:
        path = self._lock_file(owner)
        try:
            with closing(_open(path, "ro", 0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return True
            if path.exists():
                raise
        if not self._read_only:
            path.unlink(missing_ok=True)
        return False

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _before_fork(self) -> None:
        # A child would believe that it has the parent's locks on the database.
        self._disconnect()

    def _after_fork_in_child(self) -> None:
        self._waiting.clear()
        self._close_holder()

    def _close_holder(self) -> None:
        if self._holder:
            self._holder.close()
            self._holder = None

    def _lock_file(self, owner: int) -> Path:
        return self._path.with_name(f"{self._path.name}-writer-{owner:016x}")


def _open(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    address = f"{path.as_uri()}?mode={mode}"
    return sqlite3.connect(address, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)


def _create(path: Path, mode: int) -> None:
    # Only a new file is opened here: closing any descriptor of a file drops this process's locks on it.
    with suppress(FileExistsError):
        path.touch(mode, exist_ok=False)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _has_tables(connection: sqlite3.Connection) -> bool:
    """Raises `JournalError` if they are of another version."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'llmcore_format'").fetchall():
        return False
    check_version(connection.execute("SELECT version FROM llmcore_format").fetchall())
    return True


def _use_wal(connection: sqlite3.Connection) -> None:
    """When two processes ask for this at once, SQLite fails one of them without waiting."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
