"""Adds the reference score, and what rates, erasing, purging and keeping the keys on need."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PERSONAL = {
    "decisions": {
        "id": 'text COLLATE "C"',
        "subject": "text",
        "row_id": "text",
        "features": "text",
        "metadata": "text",
    },
    "verdicts": {"note": "text"},
    "job_errors": {"row_id": "text", "subject": "text", "error": "text"},
    "job_chunks": {"data": "bytea"},
    "model_files": {"data": "bytea"},
}


def upgrade() -> None:
    op.add_column("decisions", sa.Column("as_reference", sa.Double))
    op.add_column("decisions", sa.Column("value_rows", sa.Text))
    op.add_column("decisions", sa.Column("metadata", sa.Text))
    op.add_column("jobs", sa.Column("unseen", sa.Text))
    op.create_table(
        "model_summaries",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("data", sa.Text, nullable=False),
    )
    _add_events()
    op.execute("DELETE FROM state WHERE name = 'probe'")
    op.execute("INSERT INTO state (name, number) VALUES ('keys', 0), ('scrub', 0), ('model', 0)")
    # Without keys, every caller is named `local`.
    op.execute(
        "UPDATE state SET number = 1 WHERE name = 'keys' AND ("
        "EXISTS (SELECT 1 FROM decisions WHERE caller <> 'local') "
        "OR EXISTS (SELECT 1 FROM verdicts WHERE reviewer <> 'local') "
        "OR EXISTS (SELECT 1 FROM jobs WHERE caller <> 'local'))"
    )
    op.drop_index("decisions_subject", "decisions")
    for table in ("decisions", "job_errors"):
        empty = "(subject IS NULL OR subject = '') AND row_id <> ''"
        op.execute(f"UPDATE {table} SET subject = row_id WHERE {empty}")
    if op.get_bind().dialect.name == "postgresql":
        _drop_statistics()
    # Without statistics, the planner takes this index only if it also gives the order.
    present = sa.text("subject IS NOT NULL")
    op.create_index(
        "decisions_subject",
        "decisions",
        ["subject", "key"],
        sqlite_where=present,
        postgresql_where=present,
    )


def _add_events() -> None:
    events = op.create_table(
        "events",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
    )
    op.create_index("events_kind", "events", ["kind", "time"])
    # The first release kept only the latest turn of the pause switch, as `name, time UTC`.
    switch = sa.text("SELECT number, note FROM state WHERE name = 'paused' AND note IS NOT NULL")
    for paused, note in op.get_bind().execute(switch).all():
        actor, _, moment = note.rpartition(", ")
        seconds = datetime.strptime(moment, "%Y-%m-%d %H:%M UTC").replace(tzinfo=UTC).timestamp()
        kind = "pause" if paused else "resume"
        op.bulk_insert(events, [{"time": int(seconds) * 10**9, "kind": kind, "actor": actor}])


def _drop_statistics() -> None:
    for table, columns in _PERSONAL.items():
        for column, kind in columns.items():
            # Setting the same type rewrites no row, and is how an owner deletes the old samples.
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {kind}")
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
