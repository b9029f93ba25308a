"""Hourly counts, written with the decisions, so that rates cost the same at any size of log.

A row holds a sparse vector of all of a model's counters. That makes it one write for each commit,
however many groups, rules and features the commit touches.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from ifac.core.arrays import Array
from ifac.data.encoding.schema import NOTHING
from ifac.model.model import Model
from ifac.policy.thresholds import Decisions, Reason
from ifac_service.domain.clock import HOUR
from ifac_service.domain.records import DecisionRecord, Source
from ifac_service.store.database import run
from ifac_service.store.model_summary import ModelSummary
from ifac_service.store.store import Store
from ifac_service.store.tables import queue_lengths, rollups

#: The room for reasons is part of the stored layout, and has one to spare.
REASON_SLOTS = 8
#: A group's counters: by prediction, reason, verdict and outcome, each -1 (last) if there is none.
CUBE = (3, REASON_SLOTS, 3, 3)
_UNSEEN = Reason.unseen_value.value
_CUBE_SIZE = 27 * REASON_SLOTS


#: `decided` files a decision under its own hour, and `arrived` under its outcome's.
Clock = Literal["decided", "arrived"]


class Bucket(NamedTuple):
    """What a roll-up counts: one hour of one model's decisions from one source."""

    clock: Clock
    #: Hours since 1970.
    hour: int
    model: str
    source: Source


@dataclass(frozen=True)
class Rollup:
    """A model's counters in one vector: the groups' cubes, its rules, its items, and `unseen`."""

    model: ModelSummary
    vector: Array

    @classmethod
    def zeros(cls, model: ModelSummary) -> "Rollup":
        """The model's counters, with nothing counted."""
        size = len(model.groups) * _CUBE_SIZE + 3 * len(model.rule_ids)
        return cls(model, np.zeros(size + model.offsets[-1] + 1, np.int64))

    @property
    def cube(self) -> Array:
        """Each group's `CUBE`. Like `rules` and `items`, it is a view that can be written."""
        return self.vector[: len(self.model.groups) * _CUBE_SIZE].reshape(-1, *CUBE)

    @property
    def rules(self) -> Array:
        """Each rule's hits: without a verdict, with the prediction upheld, and with it reversed."""
        start = len(self.model.groups) * _CUBE_SIZE
        return self.vector[start : start + 3 * len(self.model.rule_ids)].reshape(-1, 3)

    @property
    def items(self) -> Array:
        """How often each item of each column occurred, numbered by `Schema.offsets`."""
        size: int = self.model.offsets[-1]
        return self.vector[-size - 1 : -1]

    @property
    def unseen(self) -> int:
        """The decisions on a value that the training rows never had, whatever their reason."""
        # The last counter holds those with another reason: in a pause, or under a passive policy.
        return int(self.cube[:, :, _UNSEEN].sum() + self.vector[-1])

    def add_stored(self, data: bytes) -> None:
        """Adds the counts that `stored` wrote."""
        positions, counts = np.frombuffer(data, "<i8").reshape(2, -1)
        self.vector[positions] += counts

    def stored(self) -> bytes:
        """The positions of the counters that are not zero, then their values."""
        (positions,) = self.vector.nonzero()
        return np.concatenate([positions, self.vector[positions]]).astype("<i8").tobytes()


def cell_of(
    group: int, prediction: int, reason: int, verdict: int | None, outcome: int | None
) -> int:
    """A decision's position in the groups' cubes."""
    position = (group * 3 + prediction % 3) * REASON_SLOTS + reason
    for label in (verdict, outcome):
        position = position * 3 + (2 if label is None else label)
    return position


def rule_column(prediction: int, verdict: int | None) -> int:
    """The column of `Rollup.rules`: no verdict, the prediction upheld, or reversed."""
    return {None: 0, prediction: 1}.get(verdict, 2)


def of_new_decisions(store: Store, model: Model, decisions: Decisions, items: Array) -> Rollup:
    """The counts of decisions that have no verdict or outcome yet."""
    counts = Rollup.zeros(store.summary(model.version))
    np.add.at(
        counts.cube[..., -1, -1], (decisions.group, decisions.prediction, decisions.reason), 1
    )
    positions = model.checks.index.positions
    hits = [rule for ids in decisions.rules.tolist() if ids for rule in positions(ids)]
    if hits:
        counts.rules[:, 0] = np.bincount(hits, minlength=len(model.rules))
    numbered = (items + model.schema.offsets[:-1]).ravel()
    counts.items[:] = np.bincount(numbered, minlength=model.schema.offsets[-1])
    counts.vector[-1] = np.count_nonzero(decisions.reason[decisions.unseen != NOTHING] != _UNSEEN)
    return counts


def add(connection: sa.Connection, bucket: Bucket, shard: int, rollup: Rollup) -> None:
    """Adds counts to a stored roll-up. Afterwards `rollup` holds the sum, so do not reuse it."""
    # The first statement also locks the row, until the transaction ends.
    ((stored,),) = run(connection, _READ_OR_CREATE, *bucket, shard, b"").fetchall()
    rollup.add_stored(stored)
    run(connection, _WRITE, rollup.stored(), *bucket, shard)


_READ_OR_CREATE = (
    "INSERT INTO rollups (clock, hour, model, source, shard, counts) VALUES (?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (clock, hour, model, source, shard) DO UPDATE SET counts = rollups.counts "
    "RETURNING counts"
)
_WRITE = (
    "UPDATE rollups SET counts = ? "
    "WHERE clock = ? AND hour = ? AND model = ? AND source = ? AND shard = ?"
)


def add_to_queue_length(connection: sa.Connection, shard: int, cases: int) -> None:
    """Call this last in a transaction: while it holds this row, it must wait for no roll-up."""
    if cases:
        run(
            connection,
            "INSERT INTO queue_lengths (shard, cases) VALUES (?, ?) "
            "ON CONFLICT (shard) DO UPDATE SET cases = queue_lengths.cases + excluded.cases",
            *(shard, cases),
        )


class Changes:
    """Moves logged decisions between counters, as their verdicts and outcomes come in."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: Pairs of a position in the roll-up's vector, and what to add there.
        self._steps: dict[Bucket, list[tuple[int, int]]] = defaultdict(list)
        self._closed = 0

    def move(
        self,
        record: DecisionRecord,
        *,
        verdict: int | None,
        outcome: int | None,
        arrived: int | None,
    ) -> None:
        """Counts the decision under these values, in place of those in its record."""
        self._count(record, -1)
        self._count(record._replace(verdict=verdict, outcome=outcome, arrived=arrived), 1)

    def leave_queue(self, cases: int) -> None:
        """Counts cases that were closed or deleted."""
        self._closed += cases

    def write(self, connection: sa.Connection) -> None:
        """Stores the changes. Call it last in the transaction."""
        # In one order everywhere, so that two writers cannot deadlock.
        for bucket in sorted(self._steps):
            rollup = Rollup.zeros(self._store.summary(bucket.model))
            positions, steps = zip(*self._steps[bucket], strict=True)
            np.add.at(rollup.vector, list(positions), steps)
            add(connection, bucket, self._store.shard, rollup)
        add_to_queue_length(connection, self._store.shard, -self._closed)

    def _count(self, record: DecisionRecord, step: int) -> None:
        cell = cell_of(
            record.group, record.prediction, record.reason, record.verdict, record.outcome
        )
        decided = Bucket("decided", record.timestamp // HOUR, record.model, record.source)
        self._steps[decided].append((cell, step))
        if record.arrived is not None:
            arrived = Bucket("arrived", record.arrived // HOUR, record.model, record.source)
            self._steps[arrived].append((cell, step))
        if record.rules:
            model = self._store.model(record.model)
            column = rule_column(record.prediction, record.verdict)
            start = len(model.schema.groups) * _CUBE_SIZE + column
            positions = model.checks.index.positions(record.rules)
            self._steps[decided] += [(start + 3 * at, step) for at in positions]


def hourly(store: Store, clock: Clock, first: int, end: int) -> Iterator[tuple[Bucket, bytes]]:
    """The stored roll-ups from hour `first` up to hour `end`, newest first."""
    query = sa.select(*rollups.c[Bucket._fields], rollups.c.counts).where(
        rollups.c.clock == clock, rollups.c.hour.between(first, end - 1)
    )
    with store.read() as connection:
        rows = connection.execute(query.order_by(rollups.c.hour.desc())).all()
    return ((Bucket(*bucket), stored) for *bucket, stored in rows)


def queue_length(connection: sa.Connection) -> int:
    """The number of open cases, without a scan of the queue."""
    return int(connection.scalar(sa.select(sa.func.sum(queue_lengths.c.cases))) or 0)
