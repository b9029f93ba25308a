"""The first tables. A migration spells its tables out, since `tables.py` moves on."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TEXT, BYTES, REAL, FLAG = sa.Text, sa.LargeBinary, sa.Double, sa.Boolean
SMALL, INT, BIG = sa.SmallInteger, sa.Integer, sa.BigInteger


def _table(name: str, key: dict[str, Any], optional: str, /, *more: Any, **others: Any) -> sa.Table:
    keys = [sa.Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items()]
    columns = [sa.Column(n, kind, nullable=n in optional.split()) for n, kind in others.items()]
    return op.create_table(name, *keys, *columns, *more)


def _sparse_index(name: str, table: str, *columns: str) -> None:
    present = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, columns, sqlite_where=present, postgresql_where=present)


def upgrade() -> None:
    _table("model_files", {"model": TEXT, "name": TEXT}, "", data=BYTES)
    _table(
        "decisions",
        {"key": KEY},
        "subject row_id probability confidence reference_rate other_rate threshold "
        "verdict outcome observed arrived",
        id=ID,
        model=TEXT,
        source=TEXT,
        caller=TEXT,
        subject=TEXT,
        row_id=TEXT,
        features=TEXT,
        group=INT,
        unseen=SMALL,
        prediction=SMALL,
        probability=REAL,
        confidence=REAL,
        rules=TEXT,
        reference_rate=REAL,
        other_rate=REAL,
        unfair=SMALL,
        reason=SMALL,
        threshold=REAL,
        verdict=SMALL,
        outcome=SMALL,
        observed=BIG,
        arrived=BIG,
    )
    op.create_index("decisions_id", "decisions", ["id"], unique=True)
    _sparse_index("decisions_subject", "decisions", "subject")
    hour = {"clock": TEXT, "hour": INT, "model": TEXT, "source": TEXT, "shard": SMALL}
    _table("rollups", hour, "", counts=BYTES)
    _table(
        "queue",
        {"key": KEY},
        "rule claimed_by claimed_until",
        reason=SMALL,
        group=TEXT,
        rule=TEXT,
        claimed_by=TEXT,
        claimed_until=BIG,
    )
    op.create_index("queue_reason", "queue", ["reason", "key"])
    op.create_index("queue_group", "queue", ["group", "key"])
    op.create_index("queue_group_reason", "queue", ["group", "reason", "key"])
    for more in ((), ("reason",), ("group",), ("group", "reason")):
        _sparse_index("_".join(["queue_rule", *more]), "queue", "rule", *more, "key")
    _sparse_index("queue_claimed", "queue", "claimed_by")
    _table("queue_lengths", {"shard": SMALL}, "", cases=BIG)
    _table(
        "verdicts",
        {"number": KEY},
        "replaces",
        key=BIG,
        caller=TEXT,
        decision=SMALL,
        reviewer=TEXT,
        time=BIG,
        note=TEXT,
        replaces=BIG,
    )
    op.create_index("verdicts_key", "verdicts", ["key"])
    op.create_index("verdicts_caller", "verdicts", ["caller", "number"])
    _table(
        "jobs",
        {"id": ID},
        "idempotency_key finished",
        sa.UniqueConstraint("caller", "idempotency_key", name="jobs_idempotency"),
        caller=TEXT,
        idempotency_key=TEXT,
        sha256=TEXT,
        model=TEXT,
        review=FLAG,
        named_rows=FLAG,
        status=TEXT,
        rows=BIG,
        done=BIG,
        failed=BIG,
        tallies=BYTES,
        created=BIG,
        finished=BIG,
        leased_until=BIG,
    )
    op.create_index("jobs_status", "jobs", ["status"])
    _table("job_chunks", {"job": ID, "first_row": BIG}, "", revision=INT, created=BIG, data=BYTES)
    failed = {"job": ID, "row": BIG}
    _table("job_errors", failed, "row_id subject", row_id=TEXT, subject=TEXT, error=TEXT)
    _table("sessions", {"token": TEXT}, "", key=TEXT, expires=BIG)
    state = _table("state", {"name": TEXT}, "note", number=BIG, note=TEXT)
    op.bulk_insert(state, [{"name": name, "number": 0} for name in ("paused", "verdicts", "probe")])
