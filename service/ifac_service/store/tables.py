"""The tables. Times are nanoseconds since 1970, and labels are 1 (favourable) or 0.

PostgreSQL's statistics keep sample values, which `erase` cannot reach. So a migration turns them
off for each column that holds what callers or reviewers wrote.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()
#: Writers on PostgreSQL spread over so many rows of a count, so that they seldom wait.
SHARDS = 8
#: SQLite stores a table in the order of its key only if the type is exactly INTEGER.
RowKey = BigInteger().with_variant(Integer, "sqlite")
#: Sorted byte by byte on every database.
Id = Text().with_variant(Text(collation="C"), "postgresql")


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _timestamp() -> Column[int]:
    """The time of a decision, made unique. It is the primary key, and so named `key` in SQL."""
    return Column("key", RowKey, key="timestamp", primary_key=True, autoincrement=False)


def _product() -> Column[int]:
    """A number in `products`. Whatever the first release wrote has the first."""
    return Column("product", SmallInteger, nullable=False, server_default="1")


def _sparse_index(name: str, column: str, *more: str, where: str = "") -> Index:
    present = text(where or f"{column} IS NOT NULL")
    return Index(name, column, *more, sqlite_where=present, postgresql_where=present)


#: What the models decide for. Each has its own ids, queue, pause switch, jobs and rates.
products = Table(
    "products",
    metadata,
    Column("number", SmallInteger, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False, unique=True),
    # The version that a server last started with.
    _required("model", Text),
)

#: Every version that has been served, also once `purge` has dropped its files.
model_products = Table(
    "model_products", metadata, Column("model", Text, primary_key=True), _product()
)


model_files = Table(
    "model_files",
    metadata,
    Column("model", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("data", LargeBinary),
)

#: What the rates need of a model whose files `purge` has dropped: a `ModelSummary`, as JSON.
model_summaries = Table(
    "model_summaries", metadata, Column("model", Text, primary_key=True), _required("data", Text)
)

decisions = Table(
    "decisions",
    metadata,
    _timestamp(),
    _product(),
    _required("id", Id),
    _required("model", Text),
    _required("source", Text),
    _required("caller", Text),
    Column("subject", Text),
    # A job row's value in the spec's id column.
    Column("row_id", Text),
    # A JSON list, in the order of the model's columns.
    _required("features", Text),
    # A JSON object of the caller's.
    Column("metadata", Text),
    # The evidence, from which answers are rendered: see `decision_log.EVIDENCE_COLUMNS`.
    _required("group", Integer),
    _required("unseen", SmallInteger),
    _required("prediction", SmallInteger),
    Column("probability", Double),
    Column("confidence", Double),
    _required("rules", Text),
    Column("reference_rate", Double),
    Column("other_rate", Double),
    _required("unfair", SmallInteger),
    _required("reason", SmallInteger),
    Column("threshold", Double),
    Column("as_reference", Double),
    # For someone of no intersectional group: `Grouping.value_rows`, joined by spaces.
    Column("value_rows", Text),
    # What came later: the latest verdict, and the true label.
    Column("verdict", SmallInteger),
    Column("outcome", SmallInteger),
    # When the label was observed, if the caller said, and when it reached us.
    Column("observed", BigInteger),
    Column("arrived", BigInteger),
    Index("decisions_id", "id", "product", unique=True),
    # Most rows of jobs have their id as their subject, and are found by that.
    _sparse_index("decisions_row_id", "row_id", where="row_id <> subject"),
    _sparse_index("decisions_subject", "subject", "timestamp"),
)

rollups = Table(
    "rollups",
    metadata,
    # `decided` files a decision under its own hour, and `arrived` under its outcome's.
    Column("clock", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("shard", SmallInteger, primary_key=True),
    _required("counts", LargeBinary),
    # The cases that joined the queue in this hour, that a verdict closed, and that were late then.
    *(
        Column(name, Integer, nullable=False, server_default="0")
        for name in ("joined", "closed", "late")
    ),
)

queue = Table(
    "queue",
    metadata,
    _timestamp(),
    _product(),
    _required("reason", SmallInteger),
    _required("group", Text),
    # The rule that the explanation leads with.
    Column("rule", Text),
    Column("claimed_by", Text),
    Column("claimed_until", BigInteger),
    # One for each mix of filters, or a mix that few cases match would be a long scan. Without a
    # filter on the reason, a query merges the first cases of each.
    Index("queue_reason", "product", "reason", "timestamp"),
    Index("queue_group", "group", "product", "reason", "timestamp"),
    _sparse_index("queue_rule", "rule", "product", "reason", "timestamp"),
    _sparse_index("queue_rule_group", "rule", "group", "product", "reason", "timestamp"),
    _sparse_index("queue_claimed", "claimed_by"),
)

#: The rules that an open case lists after its leading one, as only the paper's method does.
queue_rules = Table(
    "queue_rules",
    metadata,
    _timestamp(),
    Column("rule", Text, primary_key=True),
    _required("reason", SmallInteger),
    _required("group", Text),
    Index("queue_rules_reason", "rule", "reason", "timestamp"),
    Index("queue_rules_group", "rule", "group", "reason", "timestamp"),
    sqlite_with_rowid=False,
)

#: The sum over a product's `Store.queue_shards` is the number of its open cases.
queue_lengths = Table(
    "queue_lengths",
    metadata,
    Column("shard", SmallInteger, primary_key=True, autoincrement=False),
    _required("cases", BigInteger),
)

verdicts = Table(
    "verdicts",
    metadata,
    # Rises in the order of commits, so that it can be the feed's cursor.
    Column("number", RowKey, primary_key=True, autoincrement=False),
    Column("key", BigInteger, key="timestamp", nullable=False),
    _product(),
    # The decision's caller, whose feed this verdict is in.
    _required("caller", Text),
    _required("decision", SmallInteger),
    _required("reviewer", Text),
    _required("time", BigInteger),
    _required("note", Text),
    Column("replaces", BigInteger),
    Index("verdicts_key", "timestamp"),
    Index("verdicts_caller", "caller", "number"),
)

#: Each reviewer's verdicts, by month and kind of case: see `review_counts.py`.
review_counts = Table(
    "review_counts",
    metadata,
    Column("month", Integer, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("reviewer", Text, primary_key=True),
    Column("stated", Text, primary_key=True),
    Column("recommended", SmallInteger, primary_key=True),
    Column("kind", SmallInteger, primary_key=True),
    *(_required(name, BigInteger) for name in ("verdicts", "refusals", "waits", "seconds")),
    sqlite_with_rowid=False,
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    _product(),
    _required("caller", Text),
    Column("idempotency_key", Text),
    _required("sha256", Text),
    _required("model", Text),
    _required("review", Boolean),
    # Whether the rows have ids of their own, rather than their numbers.
    _required("named_rows", Boolean),
    _required("status", Text),
    _required("rows", BigInteger),
    _required("done", BigInteger),
    _required("failed", BigInteger),
    # What `stage_tallies` gives, for the rows so far.
    _required("tallies", LargeBinary),
    _required("created", BigInteger),
    Column("finished", BigInteger),
    _required("leased_until", BigInteger),
    # JSON: for each column behind `unseen_value` rows, their number and the first of them.
    Column("unseen", Text),
    UniqueConstraint("caller", "idempotency_key", "product", name="jobs_idempotency"),
    Index("jobs_status", "status"),
)

job_chunks = Table(
    "job_chunks",
    metadata,
    Column("job", Id, primary_key=True),
    Column("first_row", BigInteger, primary_key=True),
    _product(),
    # Erasure raises this, so that a runner that read the chunk before cannot log it.
    _required("revision", Integer),
    _required("created", BigInteger),
    _required("data", LargeBinary),
)

job_errors = Table(
    "job_errors",
    metadata,
    Column("job", Id, primary_key=True),
    Column("row", BigInteger, primary_key=True),
    Column("row_id", Text),
    Column("subject", Text),
    _required("error", Text),
)

#: One row each for a product's `Store.switch`; the count of `verdicts`; the last of them that is
#: `uncounted` in `review_counts`; whether `keys` were ever needed; and whether a `scrub` is due.
state = Table(
    "state",
    metadata,
    Column("name", Text, primary_key=True),
    _required("number", BigInteger),
    Column("note", Text),
)

#: What reviewers and operators did, and when. It holds nothing of the people decided about.
events = Table(
    "events",
    metadata,
    Column("number", RowKey, primary_key=True),
    _product(),
    _required("time", BigInteger),
    _required("kind", Text),
    _required("actor", Text),
    Column("detail", Text),
    # The decision that was opened or exported.
    Column("key", BigInteger, key="timestamp"),
    Index("events_time", "product", "time"),
    Index("events_kind", "product", "kind", "time"),
    Index("events_actor", "actor", "product", "time"),
    _sparse_index("events_key", "timestamp", "time", where="key IS NOT NULL"),
)

sessions = Table(
    "sessions",
    metadata,
    # Hashes of the console's cookie, and of the key or the single sign-on settings that signed in.
    Column("token", Text, primary_key=True),
    Column("key", Text, key="key_hash", nullable=False),
    _required("expires", BigInteger),
    # Who the identity provider said it is.
    Column("name", Text),
    Column("role", Text),
)
