"""Connections and transactions, on SQLite or PostgreSQL."""

import random
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from ifac.core.errors import IfacError
from ifac_service.domain.errors import (
    DatabaseError,
    DatabaseUnavailable,
    DuplicateRow,
    InvalidStatement,
)

#: How long a statement waits for a lock or a server, in seconds.
TIMEOUT = 5
Connection = sa.Connection
_SQLITE_DUPLICATES = (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY)
#: SQLite's result codes that blame the statement. The others blame the file, the disk or a lock.
_SQLITE_FAULTS = (
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_MISUSE,
    sqlite3.SQLITE_RANGE,
    sqlite3.SQLITE_TOOBIG,
)
_POSTGRES_DUPLICATE, _POSTGRES_NO_PRIVILEGE = "23505", "42501"


def resolve(url: str) -> sa.URL:
    """The URL with its driver named, and a SQLite path made absolute."""
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise IfacError("the database URL is neither sqlite:///FILE nor postgresql://…") from None
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise IfacError("the database must be a SQLite file (sqlite:///FILE) or PostgreSQL")
    return parsed.set(database=str(Path(str(parsed.database)).absolute()))


class Database:
    """A pool of connections. Every failure in `read` or `write` is raised as a `DatabaseError`."""

    def __init__(self, url: str) -> None:
        self.url = resolve(url)
        self.sqlite = self.url.get_backend_name() == "sqlite"
        #: Which of the rows that share a count this process writes; see `tables.rollups`.
        self.shard = 0 if self.sqlite else random.randrange(8)
        self._engine = self._sqlite() if self.sqlite else self._postgres()
        # SQLite takes one writer at a time, so threads take turns with one connection.
        self._writer_lock = threading.Lock()
        self._writer: sa.Connection | None = None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection for queries."""
        with _translated(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, timeout: float = TIMEOUT) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when the block ends. `timeout` is for SQLite's lock."""
        if not self.sqlite:
            with _translated(), self._engine.begin() as connection:
                yield connection
            return
        deadline = time.monotonic() + timeout
        if not self._writer_lock.acquire(timeout=timeout):
            raise DatabaseUnavailable("the database cannot be used: it is locked")
        try:
            with _translated():
                self._writer = self._writer or self._open_writer()
                with self._writer.begin():
                    _lock(self._writer.connection.driver_connection, deadline)
                    yield self._writer
        finally:
            self._writer_lock.release()

    def migrate(self) -> None:
        """Brings the tables up to date. Safe when several replicas start together."""
        from alembic import command, config, util

        if self.sqlite:
            path = Path(str(self.url.database))
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite gives its journal files the same mode.
            path.touch(mode=0o600)
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            if not self.sqlite:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('ifac'))")
            settings = config.Config(attributes={"connection": connection})
            scripts = str(Path(__file__).with_name("migrations"))
            settings.set_main_option("script_location", scripts.replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise IfacError(f"the database is from a newer IFAC; upgrade ({error})") from None

    def scrub(self) -> None:
        """Drops the copies of deleted rows that SQLite's write-ahead log still holds."""
        if self.sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Closes every connection."""
        if self._writer:
            self._writer.close()
        self._engine.dispose()

    def _open_writer(self) -> sa.Connection:
        connection = self._engine.connect()
        run(connection, "PRAGMA busy_timeout = 0")
        return connection

    def _sqlite(self) -> sa.Engine:
        options = {"isolation_level": None, "timeout": TIMEOUT, "cached_statements": 512}
        engine = sa.create_engine(self.url, connect_args=options, **_POOL)

        @sa.event.listens_for(engine, "connect")
        def prepare(connection: sqlite3.Connection, _: object) -> None:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            # Commits rewrite the same index pages, which a rarer checkpoint copies only once.
            connection.execute("PRAGMA wal_autocheckpoint = 4000")

        return engine

    def _postgres(self) -> sa.Engine:
        options = {"connect_timeout": TIMEOUT, "tcp_user_timeout": 2000 * TIMEOUT}
        try:
            engine = sa.create_engine(self.url, connect_args=options, pool_pre_ping=True, **_POOL)
        except ImportError:
            raise IfacError("PostgreSQL needs IFAC's `postgres` extra") from None

        @sa.event.listens_for(engine, "connect")
        def prepare(connection: Any, _: object) -> None:
            connection.execute(f"SET lock_timeout = {TIMEOUT * 1000}")
            connection.commit()

        return engine


_POOL: dict[str, Any] = {"pool_size": 8, "pool_timeout": TIMEOUT, "hide_parameters": True}


def _lock(connection: Any, deadline: float) -> None:
    """Takes SQLite's write lock. Its own wait backs off so far that a job would starve requests."""
    # A commit that failed may have left its transaction open.
    connection.rollback()
    while True:
        try:
            connection.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.0002)


@contextmanager
def _translated() -> Iterator[None]:
    """Raises the service's named errors in place of the drivers'."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
        raise _named(error) from None


def _named(error: Exception) -> DatabaseError:
    origin = getattr(error, "orig", error)
    sqlite_code, sqlstate = getattr(origin, "sqlite_errorcode", 0), getattr(origin, "sqlstate", "")
    if sqlite_code in _SQLITE_DUPLICATES or sqlstate == _POSTGRES_DUPLICATE:
        return DuplicateRow("the database refused a duplicate")
    # The messages of other kinds of error may quote the values in a statement.
    quotes_no_data = isinstance(error, sa.exc.OperationalError | sqlite3.OperationalError)
    cause = str(origin).partition("\n")[0] if quotes_no_data else type(origin).__name__
    if isinstance(origin, sqlite3.Error):
        # An error without a code comes from the driver, which could not bind the values.
        faulty = not sqlite_code or sqlite_code & 255 in _SQLITE_FAULTS
    else:
        kinds = (sa.exc.ProgrammingError, sa.exc.DataError, sa.exc.IntegrityError)
        faulty = isinstance(error, (*kinds, sa.exc.NotSupportedError))
    if faulty and sqlstate != _POSTGRES_NO_PRIVILEGE:
        return InvalidStatement(f"the database rejected a statement: {cause}")
    return DatabaseUnavailable(f"the database cannot be used: {cause}")


def big(number: int) -> sa.BindParameter[int]:
    """A 64-bit value in a query."""
    return sa.literal(number, sa.BigInteger)


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def run(connection: sa.Connection, sql: str, *values: object) -> Any:
    """Runs SQL with `?` for its values, and returns a cursor."""
    if connection.dialect.name != "sqlite":
        return connection.exec_driver_sql(_for_driver(connection, sql), values)
    # SQLAlchemy's own work on a statement takes longer than SQLite's.
    return connection.connection.driver_connection.execute(sql, values)  # type: ignore[union-attr]


def insert_many(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Inserts rows given column by column."""
    rows = zip(*columns.values(), strict=True)
    if connection.dialect.name != "sqlite":
        if listed := list(rows):
            sql = _for_driver(connection, f"INSERT {_into(table, tuple(columns), 1)}")
            connection.exec_driver_sql(sql, listed)
        return
    # SQLite's driver hands over the interpreter lock once for each statement that it runs, and a
    # busy server is slow to hand it back: so many rows to a statement.
    while values := tuple(chain.from_iterable(islice(rows, 128))):
        into = _into(table, tuple(columns), len(values) // len(columns))
        # An error ends the whole transaction, so SQLite need not copy pages to undo one statement.
        run(connection, f"INSERT OR FAIL {into}", *values)


def _for_driver(connection: sa.Connection, sql: str) -> str:
    return sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s")


@lru_cache(1024)
def _into(table: sa.Table, columns: tuple[str, ...], rows: int) -> str:
    names = ",".join(f'"{table.c[name].name}"' for name in columns)
    row = f"({','.join('?' * len(columns))})"
    return f"INTO {table.name} ({names}) VALUES {','.join([row] * rows)}"
