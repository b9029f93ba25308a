"""Connections to a SQLite file."""

import resource
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ifac_service.domain.disks import spare_bytes
from ifac_service.domain.errors import DatabaseBusy

_LOCKED = "the database cannot be used: it is locked"


class SQLite:
    """SQLite takes one writer at a time, so threads take turns with one connection."""

    shard = 0

    def __init__(self, url: sa.URL, lock_timeout: float) -> None:
        self._path = Path(str(url.database))
        self._lock_timeout = lock_timeout
        options = {"isolation_level": None, "timeout": lock_timeout, "cached_statements": 512}
        self._engine = sa.create_engine(
            url, connect_args=options, pool_size=8, pool_timeout=lock_timeout, hide_parameters=True
        )
        sa.event.listen(self._engine, "connect", _prepare)
        self._writer_lock = threading.Lock()
        self._writer: sa.Connection | None = None

    def read(self, timeout: float) -> sa.Connection:
        """A reader waits for nobody, so it needs no `timeout`."""
        return self._engine.connect()

    @contextmanager
    def write(self, timeout: float, _first: object = None) -> Iterator[sa.Connection]:
        """A transaction. Raises `DatabaseBusy` if the lock is not free in time."""
        timeout = min(timeout, self._lock_timeout)
        deadline = time.monotonic() + timeout
        with self._only_writer(timeout) as writer, writer.begin():
            _lock(writer.connection.driver_connection, deadline)
            yield writer

    def migrating(self, timeout: float) -> AbstractContextManager[sa.Connection]:
        """A transaction on the file, which is created if need be."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite gives its journal files the same mode.
        self._path.touch(mode=0o600)
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        return self.write(timeout)

    def scrub(self, seconds: float) -> bool:
        """Empties the write-ahead log, unless a reader needs it for all of these seconds."""
        with self.write(self._lock_timeout) as writer:
            # In some builds of SQLite, ANALYZE keeps samples of each index here.
            if writer.exec_driver_sql("PRAGMA table_info(sqlite_stat4)").all():
                writer.exec_driver_sql("DELETE FROM sqlite_stat4")
        deadline = time.monotonic() + seconds
        while True:
            with self._engine.connect() as connection:
                # This copies most pages, and holds up no writer meanwhile.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
            # SQLite's own wait for the readers would keep every writer out, so it gets no time.
            with self._only_writer(self._lock_timeout) as writer, writer.begin():
                busy = writer.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if not busy or time.monotonic() > deadline:
                return not busy
            time.sleep(0.01)

    def room(self) -> float:
        """The bytes that can be added, in free pages of the file and on its disk."""
        with self._engine.connect() as connection:
            pages, free, size = connection.exec_driver_sql(
                "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).one()
        on_disk = self._path.stat().st_size
        growth = spare_bytes(self._path)
        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            growth = min(growth, limit * 3 // 4 - on_disk)
        # Pages that are still in the write-ahead log will need their place in the file too.
        return float(growth + on_disk - (pages - free) * size)

    def back_up(self, path: Path) -> None:
        """Unlike SQLite's `.backup`, this does not start again whenever another process writes."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        """Closes every connection."""
        if self._writer:
            self._writer.close()
        self._engine.dispose()

    @contextmanager
    def _only_writer(self, timeout: float) -> Iterator[sa.Connection]:
        if not self._writer_lock.acquire(timeout=timeout):
            raise DatabaseBusy(_LOCKED)
        try:
            if self._writer is None:
                self._writer = self._engine.connect()
                self._writer.connection.execute("PRAGMA busy_timeout = 0")
            yield self._writer
        finally:
            self._writer_lock.release()


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")
    # Commits rewrite the same index pages, which a rarer checkpoint copies only once.
    connection.execute("PRAGMA wal_autocheckpoint = 4000")
    # A log that grew while a reader held it gives its disk back.
    connection.execute(f"PRAGMA journal_size_limit = {32 << 20}")


def _lock(connection: Any, deadline: float) -> None:
    """Takes SQLite's write lock. Its own wait backs off so far that a job would starve requests."""
    # A commit that failed may have left its transaction open.
    connection.rollback()
    while True:
        try:
            connection.execute("BEGIN IMMEDIATE")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY:
                raise
        if time.monotonic() > deadline:
            raise DatabaseBusy(_LOCKED)
        time.sleep(0.0002)
