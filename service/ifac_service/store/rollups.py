"""Hourly counts, written with the decisions, so that rates cost the same at any size of log.

A row holds a sparse vector of all of a model's counters. That makes it one write for each commit,
however many groups, rules and features the commit touches.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

import numpy as np
import sqlalchemy as sa

from ifac.core.arrays import Array
from ifac.data.encoding.schema import NOTHING
from ifac.model.model import Model
from ifac.policy.thresholds import DECISION, Decisions, Reason
from ifac_service.domain.clock import HOUR
from ifac_service.domain.records import DecisionRecord, Source
from ifac_service.store.database import fetch, send
from ifac_service.store.model_summary import ModelSummary
from ifac_service.store.products import versions_of
from ifac_service.store.store import Store
from ifac_service.store.tables import queue_lengths, rollups

#: The room for reasons is part of the stored layout, and is used up.
REASON_SLOTS = 8
#: A group's counters: by prediction, reason, verdict and outcome, each -1 (last) if there is none.
CUBE = (3, REASON_SLOTS, 3, 3)
_UNSEEN = Reason.unseen_value.value
_CUBE_SIZE = 27 * REASON_SLOTS
MILLIONTHS = 10**6

LABELS = np.array([0, 1, -1])
_prediction, _reason, _verdict = np.indices(CUBE[:3])
_automated = DECISION[_reason, _prediction]
#: For each stage, the decision in each cell of prediction, reason and verdict.
STAGES = {
    "base": LABELS[_prediction],
    "automated": _automated,
    "final": np.where(LABELS[_verdict] >= 0, LABELS[_verdict], _automated),
}
_DECIDED = np.array(list(STAGES.values()))


class Kind(NamedTuple):
    """The fields of a logged decision that say where it is counted."""

    group: int
    prediction: int
    reason: int
    verdict: int | None
    outcome: int | None
    value_rows: str | None


#: `decided` files a decision under its own hour, and `arrived` under its outcome's.
Clock = Literal["decided", "arrived"]


class Bucket(NamedTuple):
    """What a roll-up counts: one hour of one model's decisions from one source."""

    clock: Clock
    #: Hours since 1970.
    hour: int
    model: str
    source: Source


class QueueFlow(NamedTuple):
    """The cases that joined the queue, that verdicts closed, and that were overdue when closed."""

    joined: int = 0
    closed: int = 0
    late: int = 0


@dataclass(frozen=True)
class Rollup:
    """A model's counters in one vector. Its parts are views that can be written.

    New kinds of counter go at the end, so that every stored position keeps its meaning.
    """

    model: ModelSummary
    vector: Array

    @classmethod
    def zeros(cls, model: ModelSummary) -> Rollup:
        """The model's counters, with nothing counted."""
        return cls(model, np.zeros(_starts(model)[-1], np.int64))

    @classmethod
    def of(cls, model: ModelSummary, positions: Array, counts: Array) -> Rollup:
        """The sum of what `unpack` gives."""
        total = cls.zeros(model)
        np.add.at(total.vector, positions, counts)
        return total

    @property
    def cube(self) -> Array:
        """Each group's `CUBE`."""
        return self._part(0).reshape(-1, *CUBE)

    @property
    def rules(self) -> Array:
        """Each rule's hits: without a verdict, with the prediction upheld, and with it reversed."""
        return self._part(1).reshape(-1, 3)

    @property
    def items(self) -> Array:
        """How often each item of each column occurred, numbered by `Schema.offsets`."""
        return self._part(2)

    @property
    def other_unseen(self) -> Array:
        """One counter: unseen values with another reason, in a pause or under a passive policy."""
        return self._part(3)

    @property
    def value_cube(self) -> Array:
        """A `CUBE` for each sensitive value, of the people of no intersectional group."""
        return self._part(4).reshape(-1, *CUBE)

    @property
    def expected(self) -> Array:
        """By key and stage: the approved with an outcome, and their probabilities' millionths."""
        return self._part(5).reshape(-1, len(STAGES), 2)

    @property
    def unseen(self) -> int:
        """The decisions on a value that the training rows never had, whatever their reason."""
        return int(self.cube[:, :, _UNSEEN].sum() + self.other_unseen[0])

    def count(self, kind: Kind, count: int, probability: float | None) -> None:
        """Adds decisions of one kind, with their probabilities' sum, to cubes and `expected`."""
        verdict, outcome = (
            -1 if label is None else label for label in (kind.verdict, kind.outcome)
        )
        cell = kind.prediction, kind.reason, verdict, outcome
        self.cube[kind.group][cell] += count
        rows = list(map(int, (kind.value_rows or "").split()))
        for row in rows:
            self.value_cube[row - len(self.model.grouping.groups)][cell] += count
        if outcome >= 0 and probability is not None:
            approved = _DECIDED[:, kind.prediction, kind.reason, verdict] == 1
            step = np.outer(approved, [count, round(probability * MILLIONTHS)])
            self.expected[[kind.group, *rows]] += step

    def _part(self, number: int) -> Array:
        starts = _starts(self.model)
        return self.vector[starts[number] : starts[number + 1]]

    def add_stored(self, data: bytes) -> None:
        """Adds the counts that `stored` wrote."""
        positions, counts = np.frombuffer(data, "<i8").reshape(2, -1)
        self.vector[positions] += counts

    def stored(self) -> bytes:
        """The positions of the counters that are not zero, then their values."""
        (positions,) = self.vector.nonzero()
        return np.concatenate([positions, self.vector[positions]]).astype("<i8").tobytes()


def unpack(stored: Sequence[bytes]) -> tuple[Array, Array, Array]:
    """The positions and the counts in many stored roll-ups, and how many each of them has."""
    halves = [(memoryview(each), len(each) // 2) for each in stored]
    positions = b"".join([data[:half] for data, half in halves])
    counts = b"".join([data[half:] for data, half in halves])
    sizes = np.array([half // 8 for _, half in halves], int)
    return np.frombuffer(positions, "<i8"), np.frombuffer(counts, "<i8"), sizes


def _starts(model: ModelSummary) -> tuple[int, ...]:
    grouping = model.grouping
    return _layout(len(grouping.groups), len(model.rule_ids), model.offsets[-1], len(grouping.keys))


@cache
def _layout(groups: int, rules: int, items: int, keys: int) -> tuple[int, ...]:
    sizes = groups * _CUBE_SIZE, 3 * rules, items, 1, (keys - groups) * _CUBE_SIZE
    return tuple(accumulate([0, *sizes, keys * len(STAGES) * 2]))


def count_rules(store: Store, rollup: Rollup, rules: str, kind: Kind, count: int) -> None:
    """Adds decisions of one kind to the hits of the rules that they match."""
    if rules:
        positions = list(store.model(rollup.model.version).checks.index.positions(rules))
        # The column of `Rollup.rules`: no verdict, the prediction upheld, or reversed.
        rollup.rules[positions, {None: 0, kind.prediction: 1}.get(kind.verdict, 2)] += count


def count_values(rollup: Rollup, decisions: Decisions, items: Array) -> list[str | None]:
    """Counts new decisions under the values that they state. Returns each one's `value_rows`."""
    grouping = rollup.model.grouping
    people, rows = grouping.value_rows(decisions.group, items)
    cells = rows - len(grouping.groups), decisions.prediction[people], decisions.reason[people]
    np.add.at(rollup.value_cube[..., -1, -1], cells, 1)
    stated: list[str | None] = [None] * len(decisions)
    for person, row in zip(people.tolist(), rows.tolist(), strict=True):
        stated[person] = f"{stated[person]} {row}" if stated[person] else str(row)
    return stated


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
    counts.other_unseen[0] = np.count_nonzero(
        decisions.reason[decisions.unseen != NOTHING] != _UNSEEN
    )
    return counts


def add(
    connection: sa.Connection, bucket: Bucket, shard: int, rollup: Rollup, flow: QueueFlow
) -> None:
    """Adds counts to a stored roll-up. Afterwards `rollup` holds the sum, so do not reuse it."""
    # Reading also locks the row, until the transaction ends.
    lock = "" if connection.dialect.name == "sqlite" else " FOR UPDATE"
    found = fetch(connection, _READ + lock, *bucket, shard)
    ((stored,),) = found or fetch(connection, _READ_OR_CREATE, *bucket, shard, b"")
    rollup.add_stored(stored)
    send(connection, _WRITE, rollup.stored(), *flow, *bucket, shard)


_KEY = "clock = ? AND hour = ? AND model = ? AND source = ? AND shard = ?"
_READ = f"SELECT counts FROM rollups WHERE {_KEY}"
_READ_OR_CREATE = (
    "INSERT INTO rollups (clock, hour, model, source, shard, counts) VALUES (?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (clock, hour, model, source, shard) DO UPDATE SET counts = rollups.counts "
    "RETURNING counts"
)
_WRITE = (
    "UPDATE rollups SET counts = ?, joined = joined + ?, closed = closed + ?, late = late + ? "
    f"WHERE {_KEY}"
)


def add_to_queue_length(store: Store, connection: sa.Connection, cases: int) -> None:
    """Call this last in a transaction: while it holds this row, it must wait for no roll-up."""
    if cases:
        send(
            connection,
            "INSERT INTO queue_lengths (shard, cases) VALUES (?, ?) "
            "ON CONFLICT (shard) DO UPDATE SET cases = queue_lengths.cases + excluded.cases",
            *(store.queue_shards[store.shard], cases),
        )


class Changes:
    """Moves logged decisions between counters, as their verdicts and outcomes come in."""

    def __init__(self, store: Store) -> None:
        self._store = store
        #: By a kind of decision and its rules: how many to add, and their probabilities' sum.
        self._steps: dict[Bucket, dict[tuple[Kind, str], list[int]]] = defaultdict(
            lambda: defaultdict(lambda: [0, 0])
        )
        self._flows: dict[Bucket, QueueFlow] = defaultdict(QueueFlow)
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

    def close(self, record: DecisionRecord, now: int) -> None:
        """Counts a case that a verdict has closed."""
        late = now > record.timestamp + self._store.deadlines.allowance(record.reason)
        bucket = Bucket("arrived", now // HOUR, record.model, record.source)
        flow = self._flows[bucket]
        self._flows[bucket] = QueueFlow(0, flow.closed + 1, flow.late + late)
        self.leave_queue(1)

    def leave_queue(self, cases: int) -> None:
        """Counts cases that are no longer open."""
        self._closed += cases

    def write(self, connection: sa.Connection) -> None:
        """Stores the changes. Call it last in the transaction."""
        # In one order everywhere, so that two writers cannot deadlock.
        for bucket in sorted(self._steps.keys() | self._flows.keys()):
            rollup = Rollup.zeros(self._store.summary(bucket.model))
            for (kind, rules), (count, millionths) in self._steps[bucket].items():
                rollup.count(kind, count, None if kind.prediction < 0 else millionths / MILLIONTHS)
                count_rules(self._store, rollup, rules, kind, count)
            add(connection, bucket, self._store.shard, rollup, self._flows[bucket])
        add_to_queue_length(self._store, connection, -self._closed)

    def _count(self, record: DecisionRecord, step: int) -> None:
        kind = Kind._make(getattr(record, name) for name in Kind._fields)
        # Rounded first, so that taking a decision out undoes putting it in.
        millionths = round((record.probability or 0) * MILLIONTHS) if kind.prediction >= 0 else 0
        times: dict[Clock, int | None] = {"decided": record.timestamp, "arrived": record.arrived}
        for clock, moment in times.items():
            if moment is not None:
                bucket = Bucket(clock, moment // HOUR, record.model, record.source)
                sums = self._steps[bucket][kind, record.rules if clock == "decided" else ""]
                sums[0] += step
                sums[1] += step * millionths


def hourly(
    store: Store, clock: Clock, first: int, end: int, model: str | None = None
) -> Iterator[tuple[Bucket, bytes]]:
    """The stored roll-ups from hour `first` up to hour `end`; perhaps only one model's."""
    query = sa.select(*rollups.c[Bucket._fields], rollups.c.counts).where(
        rollups.c.clock == clock, rollups.c.hour.between(first, end - 1)
    )
    query = query.where(rollups.c.model.in_([model] if model else versions_of(store.product)))
    with store.read() as connection:
        rows = connection.execute(query).all()
    return ((Bucket(*bucket), stored) for *bucket, stored in rows)


def queue_flow(store: Store, first: int) -> QueueFlow:
    """From the hour `first` on."""
    query = sa.select(*(sa.func.sum(rollups.c[name]) for name in QueueFlow._fields)).where(
        rollups.c.clock.in_(get_args(Clock)),
        rollups.c.hour >= first,
        rollups.c.model.in_(versions_of(store.product)),
    )
    with store.read() as connection:
        return QueueFlow._make(int(each or 0) for each in connection.execute(query).one())


def queue_length(store: Store, connection: sa.Connection) -> int:
    """The number of open cases, without a scan of the queue."""
    own = queue_lengths.c.shard.in_(store.queue_shards)
    return int(connection.scalar(sa.select(sa.func.sum(queue_lengths.c.cases)).where(own)) or 0)
