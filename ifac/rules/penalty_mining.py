"""Finds the subgroups with the largest penalty, one after another.

mlxtend's Apriori lists the itemsets that are frequent in a group, up to one condition short of the
limit. One matrix product then sums the penalties of every itemset with every later item.
"""

import math
from collections.abc import Iterator

import numpy as np

from ifac.core.arrays import Array, blocks
from ifac.core.spec import RulesSpec
from ifac.data.encoding.schema import Schema
from ifac.rules.itemsets import at_least, frequent_itemsets, groups_among, item_table
from ifac.rules.rule import Itemset, favours, holds

#: A rule's penalty must reach this, less `STANDARD_ERRORS`: the four-fifths rule, on odds.
MIN_PENALTY = math.log(1.25)
STANDARD_ERRORS = 4
#: Penalties are summed as whole multiples of this. The sums are then exact in any order.
UNIT = 2**-10


def mine_penalties(
    items: Array, penalty: Array, schema: Schema, spec: RulesSpec
) -> Iterator[tuple[Itemset, Itemset]]:
    """The group and conditions of each rule, in order. Each takes the rows that are still free."""
    vocabulary, table = item_table(items, spec.min_cases, schema)
    units = (penalty / UNIT).round()
    groups = [
        _Candidates(group, holds(group, items), vocabulary, table, units, spec)
        for group in _groups(items, schema, spec.min_cases)
    ]
    free = np.ones(len(items), bool)
    while found := [best for each in groups if (best := each.best())]:
        # Of equals, the one with the fewest conditions, then the first and so the widest group.
        _, group, conditions = max(found, key=lambda each: (each[0], -len(each[2])))
        yield group, conditions
        taken = free & holds(group + conditions, items)
        free &= ~taken
        for each in groups:
            each.remove(taken)


def is_significant(count: Array, total: Array, squares: Array) -> Array:
    """From the sums of penalties and of their squares: whether the mean is surely large enough."""
    mean = total / np.maximum(count, 1)
    variance = np.maximum(squares - total * mean, 0) / np.maximum(count - 1, 1)
    standard_error = np.sqrt(variance / np.maximum(count, 1))
    significant: Array = mean - STANDARD_ERRORS * standard_error >= MIN_PENALTY
    return significant


def _groups(items: Array, schema: Schema, least: int) -> Iterator[Itemset]:
    for group in groups_among(np.array(schema.combinations)):
        disclosed = all(item != schema.columns[at].missing for at, item in group)
        if disclosed and favours(group, schema) is False and holds(group, items).sum() >= least:
            yield group


class _Candidates:
    """One group's frequent conditions, each with the sums over its rows that no rule has taken."""

    def __init__(
        self,
        group: Itemset,
        members: Array,
        vocabulary: list[tuple[int, int]],
        table: Array,
        units: Array,
        spec: RulesSpec,
    ) -> None:
        self._group, self._members, self._vocabulary = group, members, vocabulary
        self._table, self._units, self._min_cases = table, units, spec.min_cases
        least = max(spec.min_cases, at_least(spec.min_support, members.sum(keepdims=True)).item())
        frequent = frequent_itemsets(table[members, :-1], least, spec.max_conditions - 1)
        self._prefixes = sorted({(), *frequent}, key=lambda prefix: (len(prefix), prefix))
        always = len(vocabulary)
        # Padded with the column that always holds, so that they make a matrix.
        longest = max(1, len(self._prefixes[-1]))
        self._padded = np.array([(*p, *[always] * (longest - len(p))) for p in self._prefixes])
        last = np.array([prefix[-1] if prefix else -1 for prefix in self._prefixes])
        extends = np.arange(always + 1) > last[:, None]
        extends[:, always] = last < 0
        if not spec.max_conditions:
            extends[:, :always] = False
        sums = self._sums(np.flatnonzero(members))
        prefix, item = np.nonzero(extends & (sums[0] >= least))
        # The candidate without conditions goes first, to win ties. The others are in order.
        order = np.argsort(item != always, kind="stable")
        self._prefix, self._item = prefix[order], item[order]
        self._totals = sums[:, self._prefix, self._item]

    def best(self) -> tuple[float, Itemset, Itemset] | None:
        """Of the candidates that qualify, the one with the largest rows × penalty²."""
        count, total, squares = self._totals
        qualifies = (count >= self._min_cases) & is_significant(
            count, total * UNIT, squares * UNIT**2
        )
        if not qualifies.any():
            return None
        gain = np.where(qualifies, total**2 / np.maximum(count, 1), -1)
        at = int(gain.argmax())
        places = (*self._prefixes[self._prefix[at]], self._item[at])
        conditions = tuple(
            self._vocabulary[each] for each in places if each < len(self._vocabulary)
        )
        return float(gain[at]), self._group, conditions

    def remove(self, taken: Array) -> None:
        """Takes these rows out of the sums."""
        rows = np.flatnonzero(taken & self._members)
        self._members = self._members & ~taken
        if not self._members.any():
            self._totals[:] = 0
        elif len(rows):
            self._totals -= self._sums(rows)[:, self._prefix, self._item]

    def _sums(self, rows: Array) -> Array:
        """By power of the penalty (0, 1, 2), prefix and item: the sum over these rows."""
        width = self._table.shape[1]
        sums = np.zeros((len(self._padded), 3 * width))
        for block in blocks(len(rows), max(256, 2_000_000 // max(len(self._padded), width))):
            table, units = self._table[rows[block]], self._units[rows[block], None]
            has_prefix = table[:, self._padded].all(axis=2)
            sums += has_prefix.T.astype(float) @ np.hstack([table, table * units, table * units**2])
        return sums.reshape(-1, 3, width).swapaxes(0, 1)
