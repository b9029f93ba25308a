"""Mines the paper's rules from the base model's predictions.

mlxtend's Apriori lists the itemsets that are frequent in some group, up to one condition short of
the limit. Each is then extended by every later item, and counted for all groups at once on bit
sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, groupby
from statistics import NormalDist

import numpy as np

from ifac.core.arrays import Array, blocks, in_parallel
from ifac.core.errors import IfacError
from ifac.core.spec import RulesSpec
from ifac.data.encoding.schema import Schema
from ifac.rules.itemsets import at_least, frequent_itemsets, groups_among, item_table
from ifac.rules.rule import Itemset, Rule, RuleCounts, favours, holds, make_rule, z_score

MOST_RULES = 50_000


@dataclass(frozen=True)
class Group:
    """The people with given values in one or more sensitive columns, for whom rules are mined."""

    items: Itemset
    #: Which intersectional groups it is made of.
    cells: Array
    prediction: bool
    #: The fewest hits that a rule of this group can have.
    least_hits: int


def mine(
    items: Array, cell: Array, prediction: Array, schema: Schema, spec: RulesSpec
) -> list[Rule]:
    """The rules in rows that all have a prediction and belong to an intersectional group."""
    groups = _groups(cell, prediction, schema, spec)
    if not groups:
        return []
    least = min(group.least_hits for group in groups)
    vocabulary, table = item_table(items, least, schema)
    prefixes: set[tuple[int, ...]] = {()}
    for group in groups:
        hits = group.cells[cell] & (prediction == group.prediction)
        prefixes |= frequent_itemsets(table[hits, :-1], group.least_hits, spec.max_conditions - 1)
    counter = _BitsetCounter(table, cell * 2 + prediction, groups, spec)
    kept: dict[tuple[int, frozenset[int]], RuleCounts] = {}
    for found in in_parallel(counter.passing, _candidates(prefixes, vocabulary, counter, spec)):
        for number, itemset, counts in found:
            # Candidates come shortest first, so any rule that this one contains is known by now.
            subsets = (s for n in range(len(itemset)) for s in combinations(itemset, n))
            if not any((number, frozenset(subset)) in kept for subset in subsets):
                kept[number, frozenset(itemset)] = counts
        if len(kept) > MOST_RULES:
            raise IfacError(
                f"mining found over {MOST_RULES:,} rules. Lower rules.max_conditions or "
                "rules.alpha, or raise rules.min_support"
            )
    return [
        make_rule(groups[number].items, tuple(vocabulary[i] for i in itemset), counts, schema)
        for (number, itemset), counts in kept.items()
    ]


def _groups(cell: Array, prediction: Array, schema: Schema, spec: RulesSpec) -> list[Group]:
    """The groups that have rows enough for a rule."""
    cells = np.array(schema.cells)
    rows = np.bincount(cell * 2 + prediction, minlength=2 * len(cells)).reshape(-1, 2)
    floor = max(1, at_least(spec.min_confidence, np.array([spec.min_cases])).item())
    groups = []
    for items in groups_among(cells):
        if (favoured := favours(items, schema)) is None:
            continue
        inside = holds(items, cells)
        size = rows[inside].sum()
        least = max(floor, at_least(spec.min_support, np.array([size])).item())
        if rows[inside, int(favoured)].sum() >= least:
            groups.append(Group(items, inside, favoured, int(least)))
    return groups


def _candidates(
    prefixes: set[tuple[int, ...]],
    vocabulary: list[tuple[int, int]],
    counter: _BitsetCounter,
    spec: RulesSpec,
) -> Iterator[tuple[Array, Array]]:
    """Blocks of prefixes, shortest first, each with the items that extend them."""
    always = np.array([len(vocabulary)])
    yield np.empty((1, 0), int), always
    if not spec.max_conditions:
        return
    columns = np.array([at for at, _ in vocabulary])

    def shape(prefix: tuple[int, ...]) -> tuple[int, int]:
        return len(prefix), int(columns[prefix[-1]]) if prefix else -1

    for (length, last), alike in groupby(sorted(prefixes, key=shape), shape):
        if len(later := np.flatnonzero(columns > last)):
            listed = list(alike)
            matrix = np.array(listed, int).reshape(len(listed), length)
            for block in blocks(len(matrix), max(1, 500_000 // (len(later) * counter.width))):
                yield matrix[block], later


class _BitsetCounter:
    """Counts rows in bit sets, laid out so that each word holds one cell and one prediction."""

    def __init__(self, table: Array, kind: Array, groups: list[Group], spec: RulesSpec) -> None:
        """`kind` is twice each row's intersectional group, plus its prediction."""
        kinds = np.unique(kind)
        words = []
        for each in kinds:
            packed = np.packbits(table[kind == each].T, axis=1)
            padded = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
            words.append(np.ascontiguousarray(padded).view(np.uint64))
        self.bits = np.hstack(words)
        self.no_condition = len(self.bits) - 1
        self.starts = np.cumsum([0, *(each.shape[1] for each in words[:-1])])
        self.width = max(self.bits.shape[1], 4 * len(groups))
        inside = np.array([group.cells[kinds // 2] for group in groups]).T
        hit = np.array([kinds % 2 == group.prediction for group in groups]).T
        self.sums = np.hstack([inside, inside & hit, ~inside, ~inside & hit]).astype(float)
        self.least_hits = np.array([group.least_hits for group in groups])
        self.confident = at_least(spec.min_confidence, np.arange(len(table) + 1))
        self.min_cases = spec.min_cases
        self.z = -NormalDist().inv_cdf(spec.alpha / 2)

    def passing(self, block: tuple[Array, Array]) -> list[tuple[int, tuple[int, ...], RuleCounts]]:
        """The group, itemset and counts of each extension that meets all five criteria."""
        prefixes, later = block
        matched = np.bitwise_and.reduce(self.bits[prefixes], axis=1)
        ones = np.bitwise_count(matched[:, None] & self.bits[later])
        rows = np.add.reduceat(ones, self.starts, axis=2, dtype=np.int32)
        sums = rows.reshape(-1, len(self.starts)) @ self.sums
        counts = sums.astype(np.int64).reshape(len(sums), 4, -1).transpose(1, 0, 2)
        cases, hits, other_cases, other_hits = counts
        candidate, group = np.nonzero(
            (hits >= self.least_hits)
            & (hits >= self.confident[cases])
            # Outside the group, fewer than half get the prediction.
            & (2 * other_hits < other_cases)
            & (np.minimum(cases, other_cases) >= self.min_cases)
        )
        counts = counts[:, candidate, group]
        found = []
        for at in np.flatnonzero(z_score(*counts) > self.z):
            prefix, item = divmod(candidate[at], len(later))
            itemset = (*prefixes[prefix].tolist(), int(later[item]))
            conditions = tuple(each for each in itemset if each != self.no_condition)
            found.append((int(group[at]), conditions, RuleCounts(*counts[:, at].tolist())))
        return found
