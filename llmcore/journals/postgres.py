"""Journals in PostgreSQL.

An owner's lock is an advisory lock of its session, so its claims end with its connection.
"""

import os
from typing import TYPE_CHECKING, Any

from llmcore.errors import JournalError, bad_argument

from .database import TABLES, Database, check_version, shared
from .sql import SqlStore

if TYPE_CHECKING:
    import psycopg

# A machine that vanishes closes no connection. With these, each side gives the other up after about ten seconds.
_CLIENT_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "llmcore",
}
_SESSION_SETTINGS = """
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 10000; SET default_transaction_isolation = 'read committed'"""

_SET_UP_LOCK = int.from_bytes(b"llmcore")
# Not `to_regclass`, whose cache can miss a table that was made while we waited for that lock.
_FIND_TABLES = "SELECT 1 FROM pg_class WHERE relname = 'llmcore_format' AND pg_table_is_visible(oid)"


class Postgres(SqlStore):
    """A store of journals in PostgreSQL 12 or later, which many machines can share. It needs the extra `postgres`.

    A process has one connection for all its runs, opened on first use. That needs a session of its own, so it cannot
    go through a pooler in transaction mode. The tables are made in the first schema of the search path.

    Args:
        conninfo: A URL or `key=value` pairs, as libpq takes them. What it leaves out comes from the `PG` variables.
        read_only: Change nothing, and fail rather than make the tables.
    """

    def __init__(self, conninfo: str = "", *, read_only: bool = False) -> None:
        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict, make_conninfo
        except ImportError as error:
            raise ImportError("Postgres needs psycopg: pip install 'llmcore-trio[postgres]'") from error
        try:
            settings: dict[str, Any] = _CLIENT_DEFAULTS | conninfo_to_dict(conninfo)
        except (ProgrammingError, TypeError, AttributeError, ValueError):
            # libpq's own words would quote the password.
            raise bad_argument("conninfo must be a postgresql:// URL, or key=value pairs that libpq knows") from None
        super().__init__(shared(_Session, make_conninfo(**settings), read_only))


class _Session(Database):
    _KEEPING_ROWS = "FOR SHARE"

    def __init__(self, conninfo: str, read_only: bool) -> None:
        super().__init__()
        self._conninfo, self._read_only = conninfo, read_only
        self._connection: psycopg.Connection[Any] | None = None

    def _execute(self, statement: str, *parameters: object) -> "psycopg.Cursor[Any]":
        # A server drops idle connections. That is no failure unless a claim went with it.
        may_retry = self._connection is not None and self._owner is None
        if self._connection is None:
            self._connection = self._connect()
        try:
            return self._connection.execute(statement.replace("?", "%s"), parameters)
        except Exception:
            if not self._connection.closed:
                raise
            self._disconnect()
            if not may_retry:
                raise
        return self._execute(statement, *parameters)

    def _connect(self) -> "psycopg.Connection[Any]":
        import psycopg

        connection = psycopg.connect(self._conninfo, autocommit=True, client_encoding="utf8")
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: "psycopg.Connection[Any]") -> None:
        connection.execute(_SESSION_SETTINGS)
        if self._read_only:
            connection.execute("SET default_transaction_read_only = on")
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_SET_UP_LOCK])
            if not connection.execute(_FIND_TABLES).fetchall():
                if self._read_only:
                    raise JournalError("the database holds no journals", stage="journal")
                for statement in TABLES:
                    connection.execute(statement)
            check_version(connection.execute("SELECT version FROM llmcore_format").fetchall())

    def _hold(self, owner: int) -> None:
        self._execute("SELECT pg_advisory_lock(?)", owner)

    def _let_go(self, owner: int) -> None:
        self._execute("SELECT pg_advisory_unlock(?)", owner)

    def _is_held(self, owner: int) -> bool:
        [(is_free,)] = self.query("SELECT pg_try_advisory_xact_lock_shared(?)", owner)
        return not is_free

    def _disconnect(self) -> None:
        self._forget_claims()
        if self._connection:
            self._connection.close()
            self._connection = None

    def _before_fork(self) -> None:
        pass

    def _after_fork_in_child(self) -> None:
        # The parent's session must not outlive the parent, nor hear the child say goodbye.
        if self._connection:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._connection.fileno())
        self._disconnect()
