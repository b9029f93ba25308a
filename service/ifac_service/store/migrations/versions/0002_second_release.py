"""Adds products, the reference score, metadata, events, and what rates and reviews need."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ROW_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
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
    _add_products()
    _add_for_reviews()
    op.execute("DELETE FROM state WHERE name = 'probe'")
    op.execute("INSERT INTO state (name, number) VALUES ('keys', 0), ('scrub', 0)")
    # Without keys, every caller is named `local`.
    op.execute(
        "UPDATE state SET number = 1 WHERE name = 'keys' AND ("
        "EXISTS (SELECT 1 FROM decisions WHERE caller <> 'local') "
        "OR EXISTS (SELECT 1 FROM verdicts WHERE reviewer <> 'local') "
        "OR EXISTS (SELECT 1 FROM jobs WHERE caller <> 'local'))"
    )
    op.drop_index("decisions_subject", "decisions")
    op.drop_index("decisions_id", "decisions")
    for table in ("decisions", "job_errors"):
        empty = "(subject IS NULL OR subject = '') AND row_id <> ''"
        op.execute(f"UPDATE {table} SET subject = row_id WHERE {empty}")
    if op.get_bind().dialect.name == "postgresql":
        _drop_statistics()
    # Without statistics, the planner takes this index only if it also gives the order.
    _sparse_index("decisions_subject", "decisions", "subject", "key")
    _sparse_index("decisions_row_id", "decisions", "row_id", where="row_id <> subject")
    op.create_index("decisions_id", "decisions", ["id", "product"], unique=True)


def _add_products() -> None:
    """All rows go to product 1, which gets its name when a server starts: see `products.py`."""
    op.create_table(
        "products",
        sa.Column("number", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("model", sa.Text, nullable=False),
    )
    op.create_table("model_products", sa.Column("model", sa.Text, primary_key=True), _product())
    op.execute("INSERT INTO model_products (model) SELECT DISTINCT model FROM model_files")
    for table in ("decisions", "queue", "verdicts", "job_chunks"):
        op.add_column(table, _product())
    with op.batch_alter_table("jobs") as jobs:
        jobs.add_column(_product())
        jobs.drop_constraint("jobs_idempotency", type_="unique")
        jobs.create_unique_constraint("jobs_idempotency", ["caller", "idempotency_key", "product"])
    op.drop_index("queue_reason", "queue")
    for name in ("queue_group", "queue_rule", "queue_rule_group"):
        op.drop_index(name, "queue")
        op.drop_index(f"{name}_reason", "queue")
    order = ["product", "reason", "key"]
    op.create_index("queue_reason", "queue", order)
    op.create_index("queue_group", "queue", ["group", *order])
    _sparse_index("queue_rule", "queue", "rule", *order)
    _sparse_index("queue_rule_group", "queue", "rule", "group", *order)


def _add_for_reviews() -> None:
    for name in ("name", "role"):
        op.add_column("sessions", sa.Column(name, sa.Text))
    for name in ("joined", "closed", "late"):
        op.add_column("rollups", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "review_counts",
        sa.Column("month", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("model", "reviewer", "stated")),
        *(sa.Column(name, sa.SmallInteger, primary_key=True) for name in ("recommended", "kind")),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("verdicts", "refusals", "waits", "seconds")
        ),
        sqlite_with_rowid=False,
    )
    # Counting them takes the models, so it is left to the server that starts next.
    op.execute(
        "INSERT INTO state (name, number) SELECT 'uncounted', number FROM state "
        "WHERE name = 'verdicts'"
    )
    op.create_table(
        "queue_rules",
        sa.Column("key", _ROW_KEY, primary_key=True, autoincrement=False),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("reason", sa.SmallInteger, nullable=False),
        sa.Column("group", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    # Up to 20 ids of 10 characters are joined by spaces.
    for start in range(12, 12 + 19 * 11, 11):
        op.execute(
            'INSERT INTO queue_rules (key, rule, reason, "group") '
            f'SELECT queue.key, substr(rules, {start}, 10), queue.reason, queue."group" '
            f"FROM queue JOIN decisions ON decisions.key = queue.key WHERE length(rules) > {start}"
        )
    op.create_index("queue_rules_reason", "queue_rules", ["rule", "reason", "key"])
    op.create_index("queue_rules_group", "queue_rules", ["rule", "group", "reason", "key"])


def _product() -> sa.Column[int]:
    return sa.Column("product", sa.SmallInteger, nullable=False, server_default="1")


def _sparse_index(name: str, table: str, *columns: str, where: str = "") -> None:
    present = sa.text(where or f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, columns, sqlite_where=present, postgresql_where=present)


def _add_events() -> None:
    events = op.create_table(
        "events",
        sa.Column("number", _ROW_KEY, primary_key=True),
        _product(),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("detail", sa.Text),
        sa.Column("key", sa.BigInteger),
    )
    op.create_index("events_time", "events", ["product", "time"])
    op.create_index("events_actor", "events", ["actor", "product", "time"])
    _sparse_index("events_key", "events", "key", "time")
    op.create_index("events_kind", "events", ["product", "kind", "time"])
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
