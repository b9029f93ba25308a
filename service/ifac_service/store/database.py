"""Connections and transactions, on SQLite or PostgreSQL."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from ifac.core.errors import IfacError
from ifac_service.store.failures import translated
from ifac_service.store.sqlite import SQLite
from ifac_service.store.urls import resolve

if TYPE_CHECKING:
    from ifac_service.store.postgres import Postgres
    from ifac_service.store.postgres_connection import Query

#: How long a statement waits for a lock or for a silent server, in seconds.
TIMEOUT = 5
#: The same for commands and migrations, whose statements may go through the whole log.
LONG_TIMEOUT = 3600
Connection = sa.Connection


class Database:
    """A pool of connections. Every failure in `read` or `write` is raised as a `DatabaseError`.

    A statement on PostgreSQL fails if the server says nothing for `timeout` seconds.
    """

    def __init__(self, url: str, timeout: float = TIMEOUT) -> None:
        self.url = resolve(url)
        self.sqlite = self.url.get_backend_name() == "sqlite"
        self._timeout = timeout
        self.backend = SQLite(self.url, TIMEOUT) if self.sqlite else _postgres(self.url)

    @property
    def shard(self) -> int:
        """Which of the rows that share a count this process writes; see `tables.rollups`."""
        return self.backend.shard

    @contextmanager
    def read(self, timeout: float | None = None) -> Iterator[sa.Connection]:
        """A connection for queries."""
        with translated(), self.backend.read(timeout or self._timeout) as connection:
            yield connection

    @contextmanager
    def write(
        self, timeout: float | None = None, first: Query | None = None
    ) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when the block ends. With 0, SQLite waits for no lock.

        Naming the query that it will `fetch` first saves PostgreSQL a round trip.
        """
        timeout = self._timeout if timeout is None else timeout
        with translated(), self.backend.write(timeout, first) as connection:
            yield connection

    def migrate(self) -> None:
        """Brings the tables up to date. Safe when several replicas start together."""
        from alembic import command, config, util

        with translated(), self.backend.migrating(LONG_TIMEOUT) as connection:
            settings = config.Config(attributes={"connection": connection})
            scripts = str(Path(__file__).with_name("migrations"))
            settings.set_main_option("script_location", scripts.replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise IfacError(f"the database is from a newer IFAC; upgrade ({error})") from None

    def scrub(self, seconds: float = 0) -> bool:
        """Tries for so long to empty SQLite's write-ahead log. False if old copies remain in it."""
        with translated():
            return not isinstance(self.backend, SQLite) or self.backend.scrub(seconds)

    def room(self) -> float:
        """The bytes that jobs may still add. PostgreSQL does not tell, so it is infinite there."""
        with translated():
            return self.backend.room() if isinstance(self.backend, SQLite) else math.inf

    def back_up(self, path: Path) -> None:
        """Writes one moment's content of the database into an empty file."""
        with translated():
            self.backend.back_up(path)

    def close(self) -> None:
        """Closes every connection."""
        self.backend.close()


def _postgres(url: sa.URL) -> Postgres:
    try:
        from ifac_service.store.postgres import Postgres
    except ImportError:
        raise IfacError("PostgreSQL needs IFAC's `postgres` extra") from None
    return Postgres(url)


def big(number: int) -> sa.BindParameter[int]:
    """A 64-bit value in a query."""
    return sa.literal(number, sa.BigInteger)


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def fetch(connection: sa.Connection, sql: str, *values: object) -> list[tuple[Any, ...]]:
    """Runs SQL with `?` for its values. SQLAlchemy's work on it would take longer than that."""
    driver: Any = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        return driver.execute(sql, values).fetchall()
    rows: list[tuple[Any, ...]] = driver.fetch(sql, values)
    return rows


def send(connection: sa.Connection, sql: str, *values: object) -> None:
    """The same for SQL without a result. On PostgreSQL it goes, or fails, with the next one."""
    driver: Any = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        driver.execute(sql, values)
    else:
        driver.send(sql, values)


def insert_many(
    connection: sa.Connection, table: sa.Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Inserts rows given column by column, with many to a statement."""
    rows, left = zip(*columns.values(), strict=True), len(next(iter(columns.values())))
    on_sqlite = connection.dialect.name == "sqlite"
    # An error ends the whole transaction, so SQLite need not copy pages to undo one statement.
    insert = "INSERT OR FAIL" if on_sqlite else "INSERT"
    while left:
        # PostgreSQL keeps a plan for each size, on each connection.
        size = min(left if on_sqlite else 1 << left.bit_length() - 1, 128)
        values = chain.from_iterable(islice(rows, size))
        send(connection, _insert(insert, table, tuple(columns), size), *values)
        left -= size


@lru_cache(1024)
def _insert(verb: str, table: sa.Table, columns: tuple[str, ...], rows: int) -> str:
    names = ",".join(f'"{table.c[name].name}"' for name in columns)
    row = f"({','.join('?' * len(columns))})"
    return f"{verb} INTO {table.name} ({names}) VALUES {','.join([row] * rows)}"
