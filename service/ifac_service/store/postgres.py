"""Connections to PostgreSQL, on which every wait has a deadline.

No setting outlives a transaction, so a pooler such as PgBouncer may stand in between.
"""

import os
import random
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo

from ifac.core.errors import IfacError
from ifac_service.store.postgres_connection import PostgresConnection, Query
from ifac_service.store.tables import SHARDS

#: The seconds in which a pooled connection must answer BEGIN, or be replaced.
BEGIN_TIMEOUT = 2
CONNECT_TIMEOUT = 3
#: The server ends a writer that stalls this long, and others wait a little longer for its locks.
STALL_TIMEOUT, LOCK_TIMEOUT = 3, 4
_READ_ONLY = "25006"


class Postgres:
    """A pool of connections that drops those that are dead, silent or no longer writable."""

    def __init__(self, url: sa.URL) -> None:
        self.shard = random.randrange(SHARDS)
        self._options: dict[str, Any] = {
            "connect_timeout": CONNECT_TIMEOUT,
            "user": url.username,
            "password": url.password,
            "dbname": url.database,
            **url.query,
        }
        self._engine = sa.create_engine(
            "postgresql+psycopg://", pool_size=8, pool_timeout=LOCK_TIMEOUT, hide_parameters=True
        )
        sa.event.listen(self._engine, "do_connect", self._connect)

    def read(self, timeout: float) -> AbstractContextManager[sa.Connection]:
        """A transaction for queries."""
        return self._transaction(timeout, None, lock_timeout=LOCK_TIMEOUT)

    def write(self, timeout: float, first: Query | None) -> AbstractContextManager[sa.Connection]:
        """A transaction, whose locks the server takes back if this process stalls.

        The query that will come `first` in it shares a round trip with its BEGIN.
        """
        stall = {"idle_in_transaction_session_timeout": STALL_TIMEOUT}
        return self._transaction(timeout, first, lock_timeout=LOCK_TIMEOUT, **stall)

    @contextmanager
    def migrating(self, timeout: float) -> Iterator[sa.Connection]:
        """A transaction that only one process is in at a time."""
        with self._transaction(
            timeout, None, lock_timeout=timeout, idle_in_transaction_session_timeout=60
        ) as connection:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('ifac'))")
            yield connection
        # psycopg drops every prepared statement after a change to the tables.
        self._engine.dispose()

    def back_up(self, path: Path) -> None:
        """Runs `pg_dump`, which gets the password where other users cannot read it."""
        if not shutil.which("pg_dump"):
            raise IfacError("a backup of PostgreSQL needs its client program pg_dump on the PATH")
        options = dict(self._options)
        secret = {"PGPASSWORD": password} if (password := options.pop("password")) else {}
        command = ["pg_dump", "--format=custom", f"--file={path}", make_conninfo(**options)]
        done = subprocess.run(command, env=os.environ | secret, capture_output=True, text=True)
        if done.returncode:
            raise IfacError(done.stderr.strip())

    def close(self) -> None:
        """Closes every connection."""
        self._engine.dispose()

    @contextmanager
    def _transaction(
        self, timeout: float, first: Query | None, **seconds: float
    ) -> Iterator[sa.Connection]:
        """`seconds` are the server's time-outs. It also stops a statement that nobody awaits."""
        limits = seconds | {"statement_timeout": 2 * timeout}
        try:
            connection = self._begin(limits, first)
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # All older connections have now been dropped from the pool.
            connection = self._begin(limits, first)
        driver = _driver(connection)
        driver.timeout = timeout
        with connection, self._checked(connection):
            yield connection
            driver.fetch("COMMIT")

    def _begin(self, limits: Mapping[str, float], first: Query | None) -> sa.Connection:
        connection = self._engine.connect()
        driver = _driver(connection)
        driver.timeout = BEGIN_TIMEOUT
        # Writers lock the rows that they change, and under a stricter level would fail instead.
        driver.send("BEGIN ISOLATION LEVEL READ COMMITTED")
        settings = ", ".join(f"set_config('{name}', ?, true)" for name in limits)
        driver.send(f"SELECT {settings}", [int(1000 * each) for each in limits.values()])
        try:
            with self._checked(connection):
                driver.begin_with(first)
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _checked(self, connection: sa.Connection) -> Iterator[None]:
        """Raises every error as SQLAlchemy does, and empties the pool if the server is gone."""
        driver = _driver(connection)
        try:
            yield
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            origin = error if isinstance(error, psycopg.Error) else error.orig or error
            # After a failover, the pool's connections lead to a standby, and new ones do not.
            if gone := driver.closed or getattr(origin, "sqlstate", None) == _READ_ONLY:
                connection.invalidate()
                self._engine.dispose()
            raise sa.exc.DBAPIError.instance(
                None, None, origin, psycopg.Error, connection_invalidated=gone
            ) from None

    def _connect(self, *_: object) -> psycopg.Connection[Any]:
        connection = PostgresConnection.connect(autocommit=True, **self._options)
        # A pooler has its own process ids, and would hand our prepared statements to others.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (
            connection.info.backend_pid,
        ):
            connection.prepare_threshold = None
        return connection


def _driver(connection: sa.Connection) -> PostgresConnection:
    return cast(PostgresConnection, connection.connection.driver_connection)
