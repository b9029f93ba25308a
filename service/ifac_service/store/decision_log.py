"""The decision log: appending decisions, finding them, and rendering answers from them."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from ifac.core.arrays import Array, blocks
from ifac.model.explanation import Answer
from ifac.model.model import Model
from ifac.policy.checked import Checked
from ifac.policy.thresholds import Decisions
from ifac_service.domain.clock import HOUR
from ifac_service.domain.errors import NotFound
from ifac_service.domain.records import DecisionRecord, Source
from ifac_service.store import rollups, tables
from ifac_service.store.database import insert_many
from ifac_service.store.store import Store

#: The columns that hold a decision's evidence, each with the type of its array in `Decisions`.
#: They are stored, so a change here needs a migration.
EVIDENCE_COLUMNS: dict[str, Any] = {
    "group": int,
    "unseen": int,
    "prediction": np.int8,
    "probability": float,
    "confidence": float,
    "rules": object,
    "reference_rate": float,
    "other_rate": float,
    "unfair": bool,
    "reason": np.int8,
    "threshold": float,
    "as_reference": float,
}
SELECT_RECORDS = sa.select(*tables.decisions.c[DecisionRecord._fields])
_BY_IDS = SELECT_RECORDS.where(
    tables.decisions.c.id.in_(sa.bindparam("ids", expanding=True)),
    tables.decisions.c.product == sa.bindparam("own"),
)
_BY_IDS_LOCKING = _BY_IDS.order_by(tables.decisions.c.id).with_for_update()


@dataclass(frozen=True)
class RequestColumns:
    """What the callers sent, with an entry for each decision. None is null in every row."""

    id: Sequence[str]
    caller: Sequence[str]
    #: JSON lists, in the order of the model's columns.
    features: Sequence[str]
    subject: Sequence[str | None] | None = None
    row_id: Sequence[str | None] | None = None
    metadata: Sequence[str | None] | None = None


@dataclass(frozen=True)
class LogBatch:
    """Decisions that are logged together."""

    model: Model
    source: Source
    requests: RequestColumns
    decisions: Decisions
    #: `Rows.items` of the decided rows, which are counted for input drift.
    items: Array
    #: The positions of the decisions that join the review queue.
    queued: Array


def new_ids(count: int) -> list[str]:
    """Version 7 UUIDs, which start with the time and so join the end of the index."""
    now = f"{time.time_ns() // 10**6:012x}"
    head, tail = f"{now[:8]}-{now[8:]}-7", os.urandom(9 * count).hex()
    return [
        f"{head}{tail[at : at + 3]}-8{tail[at + 3 : at + 6]}-{tail[at + 6 : at + 18]}"
        for at in range(0, len(tail), 18)
    ]


def append(store: Store, connection: sa.Connection, batch: LogBatch) -> None:
    """Logs the decisions, adds them to the hourly roll-up, and queues those for review."""
    model, count, now = batch.model, len(batch.decisions), time.time_ns()
    columns = {name: getattr(batch.decisions, name).tolist() for name in EVIDENCE_COLUMNS}
    columns["unfair"] = batch.decisions.unfair.view(np.int8).tolist()
    columns["timestamp"] = range(now, now + count)
    columns["product"] = [store.product] * count
    columns["model"] = [model.version] * count
    columns["source"] = [batch.source] * count
    columns |= {name: cells for name, cells in vars(batch.requests).items() if cells is not None}
    rollup = rollups.of_new_decisions(store, model, batch.decisions, batch.items)
    if max(columns["group"]) >= len(model.schema.cells):
        columns["value_rows"] = rollups.count_values(rollup, batch.decisions, batch.items)
    insert_many(connection, tables.decisions, columns)
    if queued := batch.queued.tolist():
        _enqueue(connection, model.schema.groups, columns, queued)
    bucket = rollups.Bucket("decided", now // HOUR, model.version, batch.source)
    rollups.add(connection, bucket, store.shard, rollup, rollups.QueueFlow(len(queued)))
    rollups.add_to_queue_length(store, connection, len(queued))


def _enqueue(
    connection: sa.Connection,
    groups: Sequence[str],
    logged: Mapping[str, Sequence[Any]],
    queued: list[int],
) -> None:
    cases = {
        name: [logged[name][at] for at in queued] for name in ("timestamp", "product", "reason")
    }
    cases["group"] = [groups[logged["group"][at]] for at in queued]
    rules = [logged["rules"][at].split() for at in queued]
    insert_many(connection, tables.queue, cases | {"rule": [r[0] if r else None for r in rules]})
    if others := [(at, rule) for at, own in enumerate(rules) for rule in own[1:]]:
        rows = {
            name: [cases[name][at] for at, _ in others] for name in ("timestamp", "reason", "group")
        }
        insert_many(connection, tables.queue_rules, rows | {"rule": [rule for _, rule in others]})


def by_ids(
    store: Store, connection: sa.Connection, ids: Iterable[str], *, lock: bool = False
) -> dict[str, DecisionRecord]:
    """Those of the decisions that exist. With `lock`, nobody else changes them until the commit."""
    query = _BY_IDS_LOCKING if lock else _BY_IDS
    ordered = sorted(set(ids))
    if not ordered:
        return {}
    values = ({"ids": ordered[block], "own": store.product} for block in blocks(len(ordered), 500))
    parts = (connection.execute(query, each) for each in values)
    return {row.id: DecisionRecord(*row) for part in parts for row in part}


def add_subjects(
    store: Store, subjects: Mapping[str, str], timeout: float | None
) -> dict[str, str | None]:
    """Gives decisions, by id, a subject if they have none. Returns the one that each then has."""
    log = tables.decisions
    with store.write(timeout) as connection:
        records = by_ids(store, connection, subjects, lock=True)
        for id in (id for id, record in records.items() if not record.subject):
            connection.execute(
                sa.update(log)
                .where(log.c.timestamp == records[id].timestamp)
                .values(subject=subjects[id])
            )
    return {id: record.subject or subjects[id] for id, record in records.items()}


def visible_to(owner: str | None, record: DecisionRecord | None) -> DecisionRecord:
    """The record, or `NotFound`. Another caller's decision looks the same as none."""
    if record is None or owner not in (None, record.caller):
        raise NotFound("No decision has this id.", "id")
    return record


def find_record(store: Store, id: str, owner: str | None) -> DecisionRecord:
    """The decision with this id, among those of `owner` or, if that is None, of anyone."""
    with store.read() as connection:
        return visible_to(owner, by_ids(store, connection, [id]).get(id))


def as_decisions(model: Model, columns: Mapping[str, Sequence[Any]]) -> Decisions:
    """One model's stored evidence, as the arrays from which answers are rendered."""
    arrays = {name: np.array(columns[name], dtype) for name, dtype in EVIDENCE_COLUMNS.items()}
    outcome = {name: arrays.pop(name) for name in ("reason", "threshold")}
    return Decisions(**arrays, **outcome, leaning=model.policy.leaning(Checked(**arrays)))


def decisions_of(store: Store, record: DecisionRecord) -> Decisions:
    """Like `as_decisions`, for one record."""
    columns = {name: [value] for name, value in record._asdict().items()}
    return as_decisions(store.model(record.model), columns)


def answers(store: Store, records: Sequence[DecisionRecord]) -> list[Answer]:
    """The answers that were given, each rendered by the model version that decided."""
    rendered = {}
    for version in {record.model for record in records}:
        own = [record for record in records if record.model == version]
        columns = dict(zip(DecisionRecord._fields, zip(*own, strict=True), strict=True))
        model = store.model(version)
        for answer in model.explainer.answers(columns["id"], as_decisions(model, columns)):
            rendered[answer.id] = answer
    return [rendered[record.id] for record in records]


def features(store: Store, record: DecisionRecord) -> dict[str, Any]:
    """The values that the decision was made on, by column."""
    names = store.model(record.model).schema.names
    return dict(zip(names, msgspec.json.decode(record.features), strict=True))
