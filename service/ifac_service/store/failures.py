"""Raises the service's named errors in place of the drivers'."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from ifac_service.domain.errors import (
    DatabaseError,
    DatabaseFull,
    DatabaseUnavailable,
    DuplicateRow,
    InvalidStatement,
)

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
_DUPLICATE, _DEADLOCK, _NO_PRIVILEGE, _DISK_FULL = "23505", "40P01", "42501", "53100"
#: A violation of the protocol, which PgBouncer also reports for a server that it cannot reach.
_WRONG_COUNT = "08P01"


@contextmanager
def translated() -> Iterator[None]:
    """Within it, a failure of the database is a `DatabaseError`."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
        raise _named(error) from None


def _named(error: Exception) -> DatabaseError:
    origin = getattr(error, "orig", error)
    sqlite_code, sqlstate = getattr(origin, "sqlite_errorcode", 0), getattr(origin, "sqlstate", "")
    if sqlite_code in _SQLITE_DUPLICATES or sqlstate in (_DUPLICATE, _DEADLOCK):
        return DuplicateRow("the database refused a duplicate")
    if sqlite_code == sqlite3.SQLITE_FULL or sqlstate == _DISK_FULL:
        return DatabaseFull("the database cannot be used: its disk is full")
    # The messages of other kinds of error may quote the values in a statement.
    quotes_no_data = isinstance(error, sa.exc.OperationalError | sqlite3.OperationalError)
    cause = str(origin).partition("\n")[0] if quotes_no_data else type(origin).__name__
    if isinstance(origin, sqlite3.Error):
        # An error without a code comes from the driver, which could not bind the values.
        faulty = not sqlite_code or sqlite_code & 255 in _SQLITE_FAULTS
    else:
        kinds = (sa.exc.ProgrammingError, sa.exc.DataError, sa.exc.IntegrityError)
        faulty = isinstance(error, (*kinds, sa.exc.NotSupportedError))
        faulty |= sqlstate == _WRONG_COUNT and cause.startswith("bind message")
    if faulty and sqlstate != _NO_PRIVILEGE:
        return InvalidStatement(f"the database rejected a statement: {cause}")
    return DatabaseUnavailable(f"the database cannot be used: {cause}")
