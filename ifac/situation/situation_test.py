"""The situation test against the training rows and their true labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct

from ifac.core.arrays import WORTH_MERGING, Array, blocks, distinct
from ifac.core.errors import IfacError
from ifac.core.spec import Spec
from ifac.core.values import Label
from ifac.data.encoding.projection import Projection
from ifac.data.encoding.schema import Rows, Schema
from ifac.situation.embedding import embedding
from ifac.situation.search import NeighbourSearch

SIDES = ("reference", "other")


class Neighbour(Struct):
    """Training records that are similar to the person, and alike among themselves.

    `count` records have these `features` and this true `label`, at this `distance` from the person.
    Together they fill `share` of the k places, which is less than `count` if records tie for the
    last places.
    """

    features: dict[str, str | float | None]
    label: Label
    distance: float
    count: int
    share: float


@dataclass(frozen=True)
class SituationTest:
    """Compares the labels of a person's `k` neighbours inside and outside the reference group."""

    k: int
    embedding: Projection
    search: NeighbourSearch
    #: Each training row's point in the search, in rising order; its label; its encoded values.
    point: Array
    label: Array
    values: Array

    @classmethod
    def build(cls, rows: Rows, labels: Array, schema: Schema, spec: Spec) -> "SituationTest":
        """Indexes the labelled training rows of the intersectional groups.

        A side with over `situation_test.max_rows` is sampled. Raises `IfacError` if one has under
        k.
        """
        group = schema.group_of(rows)
        usable = (labels >= 0) & (group < len(schema.cells))
        side = (group != schema.reference_group).astype(np.float32)
        # Only what a reviewer sees is kept: the sensitive and the legally grounded columns.
        shown = [*range(len(schema.sensitive)), *schema.grounded]
        values = rows.values[:, shown]
        chosen = np.concatenate(
            [_choose(np.flatnonzero(usable & (side == s)), values, labels, s, spec) for s in (0, 1)]
        )
        projection = embedding(schema)
        vectors = projection(rows.take(chosen))
        copies, point = distinct(np.column_stack([vectors, side[chosen]]))
        search = NeighbourSearch.build(vectors[copies], side[chosen][copies], np.bincount(point))
        order = np.argsort(point, kind="stable")
        chosen = chosen[order]
        k = spec.situation_test.k
        return cls(k, projection, search, point[order], labels[chosen], values[chosen])

    def rates(self, rows: Rows) -> Array:
        """For each row, the favourable rate of its neighbours on the two sides."""
        queries = self.embedding(rows)
        inverse: Array | slice = slice(None)
        if len(queries) >= WORTH_MERGING:
            copies, inverse = distinct(queries)
            queries = queries[copies]
        rates = np.empty((len(queries), 2))
        for block in blocks(len(queries), 256):
            flat = rates[block].reshape(-1)
            for found in self.search.nearest(queries[block], self.k):
                flat[found.queries] = (found.shares * self._favourable[found.points]).sum(axis=1)
        # Rounded, so that the order of the sum cannot show.
        return (rates / self.k).round(9)[inverse]

    def neighbours(self, row: Rows, schema: Schema) -> dict[str, list[Neighbour]]:
        """The records behind `rates` for one row, nearest first."""
        columns = [*schema.sensitive, *(schema.columns[at] for at in schema.grounded)]
        sides: dict[str, list[Neighbour]] = {side: [] for side in SIDES}
        for found in self.search.nearest(self.embedding(row), self.k):
            for query, place in zip(*np.nonzero(found.shares), strict=True):
                point = found.points[query, place]
                span = slice(*np.searchsorted(self.point, [point, point + 1]))
                records = np.column_stack([self.values[span], self.label[span]])
                copies, inverse = distinct(records)
                for (*values, label), count in zip(
                    records[copies].tolist(), np.bincount(inverse).tolist(), strict=True
                ):
                    features = {c.name: c.decode(v) for c, v in zip(columns, values, strict=True)}
                    distance = round(float(found.distances[query, place]), 5)
                    share = float(found.shares[query, place]) * count
                    sides[SIDES[found.queries[query]]].append(
                        Neighbour(features, schema.labels[int(label)], distance, count, share)
                    )
        return sides

    @cached_property
    def _favourable(self) -> Array:
        return np.bincount(self.point, self.label, len(self.search.rows))


def _choose(members: Array, values: Array, labels: Array, side: int, spec: Spec) -> Array:
    """A side's rows, or a sample of them, in an order that owes nothing to the file's."""
    from pandas import DataFrame
    from pandas.util import hash_pandas_object

    settings = spec.situation_test
    if len(members) < settings.k:
        where = "in" if SIDES[side] == "reference" else "outside"
        raise IfacError(
            f"the situation test needs k = {settings.k} labelled training rows {where} the "
            f"reference group, but there are {len(members)}. Add rows or lower situation_test.k"
        )
    content = hash_pandas_object(DataFrame(values[members]), index=False).to_numpy()
    members = members[np.lexsort((labels[members], content))]
    return np.random.default_rng(spec.seed).permutation(members)[: settings.max_rows]
