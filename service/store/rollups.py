"""Hourly counts, written with the decisions, so that rates cost the same at any size of log.

A row holds a sparse vector of all of a model's counters. That makes it one write for each commit,
however many groups, rules and features the commit touches.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from ifac.arrays import Array
from ifac.model import Model
from ifac.policy.thresholds import Decisions
from service.store.database import HOUR, big, run
from service.store.store import Store
from service.store.tables import decisions, queue_lengths, rollups

#: The room for reasons is part of the stored layout, and has one to spare.
REASONS = 8
#: A group's counters: by prediction, reason, verdict and outcome, each -1 (last) if there is none.
CUBE = (3, REASONS, 3, 3)
_CUBE_SIZE = 27 * REASONS


@dataclass(frozen=True)
class Counts:
    """The layout of a model's counters: the groups' cubes, then its rules, then its items."""

    model: Model
    vector: Array

    @classmethod
    def zeros(cls, model: Model) -> "Counts":
        size = len(model.schema.groups) * _CUBE_SIZE + 3 * len(model.rules)
        return cls(model, np.zeros(size + model.schema.offsets[-1], np.int64))

    @property
    def cube(self) -> Array:
        return self.vector[: len(self.model.schema.groups) * _CUBE_SIZE].reshape(-1, *CUBE)

    @property
    def rules(self) -> Array:
        """Each rule's hits: without a verdict, with the prediction upheld, and with it reversed."""
        start = len(self.model.schema.groups) * _CUBE_SIZE
        return self.vector[start : start + 3 * len(self.model.rules)].reshape(-1, 3)

    @property
    def items(self) -> Array:
        size: int = self.model.schema.offsets[-1]
        return self.vector[-size:]

    def add_stored(self, data: bytes) -> None:
        positions, counts = np.frombuffer(data, "<i8").reshape(2, -1)
        self.vector[positions] += counts

    def stored(self) -> bytes:
        (positions,) = self.vector.nonzero()
        return np.concatenate([positions, self.vector[positions]]).astype("<i8").tobytes()


def _cell(group: int, prediction: int, reason: int, verdict: int, outcome: int) -> int:
    return ((group * 3 + prediction % 3) * REASONS + reason) * 9 + verdict % 3 * 3 + outcome % 3


def _or_none(label: int | None) -> int:
    return -1 if label is None else label


def of_new(model: Model, made: Decisions, items: Array) -> Counts:
    counts = Counts.zeros(model)
    np.add.at(counts.cube[..., -1, -1], (made.group, made.prediction, made.reason), 1)
    positions = model.checks.index.positions
    hits = [rule for ids in made.rules.tolist() if ids for rule in positions(ids)]
    if hits:
        counts.rules[:, 0] = np.bincount(hits, minlength=len(model.rules))
    numbered = (items + model.schema.offsets[:-1]).ravel()
    counts.items[:] = np.bincount(numbered, minlength=model.schema.offsets[-1])
    return counts


_KEY = "clock = ? AND hour = ? AND model = ? AND source = ? AND shard = ?"


def add(connection: sa.Connection, key: tuple[str, int, str, str, int], counts: Counts) -> None:
    """Adds to the row with this clock, hour, model, source and shard. Spends `counts`."""
    # The first statement also locks the row, until the transaction ends.
    counts.add_stored(
        run(
            connection,
            "INSERT INTO rollups (clock, hour, model, source, shard, counts) "
            "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (clock, hour, model, source, shard) "
            "DO UPDATE SET counts = rollups.counts RETURNING counts",
            *(*key, b""),
        ).fetchall()[0][0]
    )
    run(connection, f"UPDATE rollups SET counts = ? WHERE {_KEY}", counts.stored(), *key)


def lengthen_queue(connection: sa.Connection, shard: int, cases: int) -> None:
    """Last in its transaction, so that it waits for no roll-up while it holds this row."""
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
        self._cells: dict[tuple[str, int, str, str], list[tuple[int, int]]] = defaultdict(list)
        self._closed = 0

    def move(
        self, row: Any, *, verdict: int | None, outcome: int | None, arrived: int | None
    ) -> None:
        self._count(row, -1, row.verdict, row.outcome, row.arrived)
        self._count(row, 1, verdict, outcome, arrived)

    def leave_queue(self, cases: int) -> None:
        self._closed += cases

    def write(self, connection: sa.Connection) -> None:
        # In one order everywhere, so that two writers cannot deadlock.
        for key in sorted(self._cells):
            counts = Counts.zeros(self._store.model(key[2]))
            np.add.at(counts.vector, *np.array(self._cells[key], int).reshape(-1, 2).T)
            add(connection, (*key, self._store.shard), counts)
        lengthen_queue(connection, self._store.shard, -self._closed)

    def _count(
        self, row: Any, sign: int, verdict: int | None, outcome: int | None, arrived: int | None
    ) -> None:
        cell = _cell(row.group, row.prediction, row.reason, _or_none(verdict), _or_none(outcome))
        decided = self._cells["decided", row.key // HOUR, row.model, row.source]
        decided.append((cell, sign))
        if arrived is not None:
            self._cells["arrived", arrived // HOUR, row.model, row.source].append((cell, sign))
        if row.rules:
            model = self._store.model(row.model)
            start = len(model.schema.groups) * _CUBE_SIZE
            start += 0 if verdict is None else 1 + (verdict != row.prediction)
            decided += [(start + 3 * at, sign) for at in model.checks.index.positions(row.rules)]


def hourly(store: Store, clock: str, first: int, end: int) -> Iterator[Any]:
    """The rows from hour `first` up to hour `end`, newest first."""
    query = sa.select(rollups).where(
        rollups.c.clock == clock, rollups.c.hour.between(first, end - 1)
    )
    with store.read() as connection:
        yield from connection.execute(query.order_by(rollups.c.hour.desc()))


def between(store: Store, start: int, end: int) -> dict[tuple[str, str], Counts]:
    """By model and source, the counts of the decisions made from `start` up to `end`.

    Whole hours come from the roll-ups. The part-hours at the two ends are counted in the log, for
    the groups' cubes only.
    """
    totals: dict[tuple[str, str], Counts] = {}

    def total(row: Any) -> Counts:
        if (row.model, row.source) not in totals:
            totals[row.model, row.source] = Counts.zeros(store.model(row.model))
        return totals[row.model, row.source]

    first, last = -(-start // HOUR), end // HOUR
    for row in hourly(store, "decided", first, last):
        total(row).add_stored(row.counts)
    edges = [(start, end)] if first > last else [(start, first * HOUR), (last * HOUR, end)]
    kinds = decisions.c["model", "source", "group", "prediction", "reason", "verdict", "outcome"]
    query = sa.select(*kinds, sa.func.count().label("rows")).group_by(*kinds)
    with store.read() as connection:
        for low, high in edges:
            within = decisions.c.key.between(big(low), big(high - 1))
            for row in connection.execute(query.where(within)).all():
                later = _or_none(row.verdict), _or_none(row.outcome)
                total(row).vector[_cell(row.group, row.prediction, row.reason, *later)] += row.rows
    return totals


def queue_length(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(sa.func.sum(queue_lengths.c.cases))) or 0)
