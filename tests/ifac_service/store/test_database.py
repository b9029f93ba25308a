"""Which failures of the database are faults, and which are outages."""

from contextlib import closing

import pytest

from ifac_service.domain.errors import DatabaseUnavailable, DuplicateRow, InvalidStatement
from ifac_service.store.database import send
from ifac_service.store.store import Store

INSERT = "INSERT INTO state (name, number, note) VALUES (?, ?, 'PRIVATE')"


@pytest.mark.parametrize(
    ("statement", "values", "kind"),
    [
        ("SELEKT 1", (), InvalidStatement),
        ("SELECT nothing FROM state", (), InvalidStatement),
        ("SELECT name FROM nowhere", (), InvalidStatement),
        (INSERT, ("too few",), InvalidStatement),
        (INSERT, ("new", None), InvalidStatement),
        (INSERT, ("new", object()), InvalidStatement),
        (INSERT, ("paused", 1), DuplicateRow),
    ],
    ids=["syntax", "column", "table", "count", "null", "type", "duplicate"],
)
def test_an_error_is_named_and_quotes_no_data(database_url, statement, values, kind):
    with closing(Store(database_url)) as store:
        store.migrate()
        with pytest.raises(kind) as caught, store.write() as connection:
            send(connection, statement, *values)
    assert "PRIVATE" not in str(caught.value)


def test_a_database_that_takes_no_writes_is_an_outage(database_url):
    with closing(Store(database_url)) as store:
        store.migrate()
        read_only = "PRAGMA query_only = ON" if store.sqlite else "SET TRANSACTION READ ONLY"
        with pytest.raises(DatabaseUnavailable), store.write() as connection:
            send(connection, read_only)
            send(connection, INSERT, "new", 1)
