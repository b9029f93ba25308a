"""The situation test: how a person's neighbours fared in the reference group, and outside it.

Under `matched` the others are the person's own group, and a record's outcome is the base model's
probability. Under `paper` they are everyone else, and the outcome is the true label.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from msgspec import Struct

from ifac.core.arrays import WORTH_MERGING, Array, blocks, distinct
from ifac.core.spec import Spec
from ifac.core.values import Label
from ifac.data.encoding.projection import Projection
from ifac.data.encoding.schema import Rows, Schema
from ifac.situation.embedding import embedding
from ifac.situation.records import choose_records, sides_of_groups
from ifac.situation.search import NeighbourSearch

SIDES = ("reference", "other")


class Neighbour(Struct):
    """Training records that are similar to the person, and alike among themselves.

    `count` records have these `features`, at this `distance` from the person. Together they fill
    `share` of the k places, which is less than `count` if records tie for the last places. Under
    the method `matched` the base model gave them this mean `probability`, and `label` is null.
    Under `paper` they have this true `label`, and `probability` is null.
    """

    features: dict[str, str | float | None]
    label: Label | None
    probability: float | None
    distance: float
    count: int
    share: float


@dataclass(frozen=True)
class SituationTest:
    """Compares the mean outcome of a person's `k` neighbours on two sides."""

    spec: Spec
    schema: Schema
    embedding: Projection
    search: NeighbourSearch
    #: Each record's point in the search, in rising order; its outcome; its encoded values.
    point: Array
    outcome: Array
    values: Array

    @classmethod
    def build(cls, rows: Rows, outcome: Array, schema: Schema, spec: Spec) -> SituationTest:
        """Indexes the rows that `choose_records` picks. An outcome under 0 is no label."""
        # Only what a reviewer sees is kept: the sensitive and the legally grounded columns.
        values = rows.values[:, [*range(len(schema.sensitive)), *schema.grounded]]
        chosen, side = choose_records(schema.group_of(rows), values, outcome, schema, spec)
        projection = embedding(schema)
        vectors = projection.in_blocks(rows.take(chosen))
        copies, point = distinct(np.column_stack([vectors, side.astype(np.float32)]))
        search = NeighbourSearch.build(vectors[copies], side[copies], np.bincount(point))
        order = np.argsort(point, kind="stable")
        chosen = chosen[order]
        return cls(spec, schema, projection, search, point[order], outcome[chosen], values[chosen])

    def rates(self, rows: Rows) -> Array:
        """For each row, its neighbours' mean outcome on the two sides; NaN if a side has none."""
        queries, others = self.embedding(rows), self._other_sides(rows)
        inverse: Array | slice = slice(None)
        if len(queries) >= WORTH_MERGING:
            copies, inverse = distinct(np.column_stack([queries, others]))
            queries, others = queries[copies], others[copies]
        rates = np.empty((len(queries), 2))
        for block in blocks(len(queries), 256):
            flat = rates[block].reshape(-1)
            for found in self.search.nearest(
                queries[block], others[block], self.spec.situation_test.k
            ):
                places = (found.shares * self.search.rows[found.points]).sum(axis=1)
                total = (found.shares * self._outcomes[found.points]).sum(axis=1)
                flat[found.queries] = total / np.where(places > 0, places, np.nan)
        # Rounded, so that the order of the sum cannot show.
        return rates.round(9)[inverse]

    def neighbours(self, row: Rows) -> dict[str, list[Neighbour]]:
        """The records behind `rates` for one row, nearest first."""
        sides: dict[str, list[Neighbour]] = {side: [] for side in SIDES}
        query, others = self.embedding(row), self._other_sides(row)
        for found in self.search.nearest(query, others, self.spec.situation_test.k):
            for at, place in zip(*np.nonzero(found.shares), strict=True):
                distance = round(float(found.distances[at, place]), 5)
                sides[SIDES[found.queries[at]]] += self._records_at(
                    found.points[at, place], distance, float(found.shares[at, place])
                )
        return sides

    def _records_at(self, point: int, distance: float, share: float) -> list[Neighbour]:
        schema, by_label = self.schema, self.spec.method == "paper"
        columns = [*schema.sensitive, *(schema.columns[at] for at in schema.grounded)]
        span = slice(*np.searchsorted(self.point, [point, point + 1]))
        values, outcomes = self.values[span], self.outcome[span]
        copies, inverse = distinct(np.column_stack([values, outcomes]) if by_label else values)
        counts = np.bincount(inverse)
        means = (np.bincount(inverse, outcomes) / counts).round(9)
        return [
            Neighbour(
                features={c.name: c.decode(v) for c, v in zip(columns, record, strict=True)},
                label=schema.labels[int(mean)] if by_label else None,
                probability=None if by_label else mean,
                distance=distance,
                count=count,
                share=share * count,
            )
            for record, mean, count in zip(
                values[copies].tolist(), means.tolist(), counts.tolist(), strict=True
            )
        ]

    def _other_sides(self, rows: Rows) -> Array:
        """For each row, marks the sides in which its second set of neighbours is looked for."""
        if self.spec.method == "paper":
            return np.full((len(rows), 2), [False, True])
        sensitive = rows.items[:, : len(self.schema.sensitive)].tolist()
        return np.array([self._own_sides(tuple(items)) for items in sensitive])

    @cached_property
    def _own_sides(self) -> Callable[[tuple[int, ...]], Array]:
        schema = self.schema
        cells = np.array(schema.cells)[np.argsort(sides_of_groups(schema, self.spec))]
        missing = [column.missing for column in schema.sensitive]
        sizes = np.array(
            [self.search.rows[self.search.points_on(s)].sum() for s in range(len(cells))]
        )

        @lru_cache(4096)
        def own_sides(items: tuple[int, ...]) -> Array:
            shared = cells == items
            sides: Array = (shared | np.equal(items, missing)).all(axis=1)
            if sizes[sides].sum() < self.spec.situation_test.k:
                # So few are hardly alike: widen to all who share a non-reference value.
                sides = (shared & np.not_equal(items, schema.reference)).any(axis=1)
            return sides

        return own_sides

    @cached_property
    def _outcomes(self) -> Array:
        """The sum of the outcomes at each point."""
        return np.bincount(self.point, self.outcome, len(self.search.rows))
