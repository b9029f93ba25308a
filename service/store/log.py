"""The decision log: writing decisions, and rendering answers from it."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from ifac.arrays import Array, blocks
from ifac.explanation import Answer
from ifac.model import Model
from ifac.policy.thresholds import Decisions, Reason
from ifac.rules.rule import ID_LENGTH
from service.store import rollups
from service.store.database import HOUR, insert_many
from service.store.store import Store, is_paused
from service.store.tables import decisions, queue

#: A row of the table `decisions`.
Record = Any
FIELDS = [field.name for field in fields(Decisions)]
_TYPES = {"group": int, "unseen": int, "prediction": np.int8, "reason": np.int8}
_TYPES |= {"rules": object, "unfair": bool}
_random = np.random.default_rng()


def new_ids(count: int) -> list[str]:
    """Version 7 UUIDs, which start with the time and so join the end of the index."""
    now = f"{time.time_ns() // 10**6:012x}"
    head, tail = f"{now[:8]}-{now[8:]}-7", os.urandom(9 * count).hex()
    return [
        f"{head}{tail[at : at + 3]}-8{tail[at + 3 : at + 6]}-{tail[at + 6 : at + 18]}"
        for at in range(0, len(tail), 18)
    ]


def unless_paused(connection: sa.Connection, made: Decisions) -> Decisions:
    """The decisions, or abstentions with the same evidence while the pause switch is on."""
    if not is_paused(connection):
        return made
    paused = np.full_like(made.reason, Reason.paused)
    return replace(made, reason=paused, threshold=np.full(len(made), np.nan))


def for_review(made: Decisions, audit_rate: float) -> Array:
    """The positions of the abstentions, and of a random sample of the others."""
    chosen = made.decision < 0
    if audit_rate:
        chosen |= _random.random(len(made)) < audit_rate
    return chosen.nonzero()[0]


def append(
    store: Store,
    connection: sa.Connection,
    model: Model,
    source: str,
    made: Decisions,
    items: Array,
    requests: Mapping[str, Sequence[Any]],
    queued: Array,
) -> None:
    """Logs decisions, counts them and queues some. `requests` holds the other columns."""
    count, now = len(made), time.time_ns()
    columns = {name: values.tolist() for name, values in vars(made).items()}
    columns["unfair"] = made.unfair.view(np.int8).tolist()
    constant = {"model": [model.version] * count, "source": [source] * count}
    keys = {"key": range(now, now + count)}
    insert_many(connection, decisions, {**keys, **constant, **requests, **columns})
    if cases := queued.tolist():
        groups = model.schema.groups
        waiting = {
            "key": [now + at for at in cases],
            "reason": [columns["reason"][at] for at in cases],
            "group": [groups[columns["group"][at]] for at in cases],
            "rule": [columns["rules"][at][:ID_LENGTH] or None for at in cases],
        }
        insert_many(connection, queue, waiting)
    key = ("decided", now // HOUR, model.version, source, store.shard)
    rollups.add(connection, key, rollups.of_new(model, made, items))
    rollups.lengthen_queue(connection, store.shard, len(cases))


def by_ids(
    connection: sa.Connection, ids: Iterable[str], *, lock: bool = False
) -> dict[str, Record]:
    query = _LOCKING if lock else _BY_IDS
    ordered = sorted(set(ids))
    parts = (connection.execute(query, {"ids": ordered[b]}) for b in blocks(len(ordered), 500))
    return {record.id: record for part in parts for record in part} if ordered else {}


_BY_IDS = sa.select(decisions).where(decisions.c.id.in_(sa.bindparam("ids", expanding=True)))
_LOCKING = _BY_IDS.order_by(decisions.c.id).with_for_update()


def as_decisions(columns: Mapping[str, Sequence[Any]]) -> Decisions:
    return Decisions(*(np.array(columns[name], _TYPES.get(name, float)) for name in FIELDS))


def answers(store: Store, records: Sequence[Record]) -> list[Answer]:
    """The answers that were given, each rendered by the model version that decided."""
    rendered = {}
    for version in {record.model for record in records}:
        own = [record for record in records if record.model == version]
        columns = dict(zip(own[0]._fields, zip(*own, strict=True), strict=True))
        for answer in store.model(version).explainer.answers(columns["id"], as_decisions(columns)):
            rendered[answer.id] = answer
    return [rendered[record.id] for record in records]


def features(store: Store, record: Record) -> dict[str, Any]:
    names = store.model(record.model).schema.names
    return dict(zip(names, msgspec.json.decode(record.features), strict=True))
