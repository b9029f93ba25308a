"""The groups and conditions from which both methods build their rules."""

import math
import warnings
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import RulesSpec
from ifac.data.encoding.schema import Schema
from ifac.rules.rule import Itemset

# Importing mlxtend would turn on every library's deprecation warnings, for the whole process.
with warnings.catch_warnings():
    from mlxtend.frequent_patterns import apriori

MOST_ITEMSETS = 500_000
MOST_WORK = 20_000_000
MOST_GROUPS = 20_000


def refuse_explosion(schema: Schema, settings: RulesSpec) -> None:
    """Bounds the number of frequent itemsets before any work is done."""
    groups = len(schema.cells) * 2 ** len(schema.sensitive)
    if groups > MOST_GROUPS:
        raise IfacError(
            f"the sensitive columns form up to {groups:,} groups, above the limit of "
            f"{MOST_GROUPS:,}. Name fewer in `sensitive`, or group a numeric one with `bins`"
        )
    sizes = [schema.columns[at].size - len(schema.columns[at].unseen) for at in schema.grounded]
    depth = min(settings.max_conditions, len(sizes))
    # `possible[n]` counts the itemsets of n conditions, on the features so far.
    possible = [1] + [0] * depth
    for size in sizes:
        possible = [1] + [a + b * size for a, b in zip(possible[1:], possible, strict=False)]
    # Each choice of features has at most 1 / min_support frequent combinations of items.
    most = math.ceil(1 / settings.min_support)
    bound = sum(min(possible[n], math.comb(len(sizes), n) * most) for n in range(depth))
    if bound > MOST_ITEMSETS or bound * groups > MOST_WORK:
        raise IfacError(
            f"mining {len(sizes)} features could list {bound:,} itemsets for each of {groups:,} "
            f"groups. Lower rules.max_conditions (now {settings.max_conditions}), raise "
            f"rules.min_support (now {settings.min_support}), or set grounded = false on features"
        )


def groups_among(combinations_seen: Array) -> Iterator[Itemset]:
    """Every set of one or more sensitive values that these rows have, the shortest first."""
    width = combinations_seen.shape[1]
    for count in range(1, width + 1):
        for columns in combinations(range(width), count):
            for values in np.unique(combinations_seen[:, columns], axis=0):
                yield tuple(zip(columns, values.tolist(), strict=True))


def item_table(items: Array, least: int, schema: Schema) -> tuple[list[tuple[int, int]], Array]:
    """The conditions that `least` rows meet, as pairs of a column and an item; and who meets which.

    The table has one column more, which holds for every row and stands for no condition.
    """
    vocabulary = [
        (at, item)
        for at in schema.grounded
        for item, count in enumerate(np.bincount(items[:, at]))
        if count >= least and item != schema.columns[at].other
    ]
    table = np.ones((len(items), len(vocabulary) + 1), bool, order="F")
    for place, (at, item) in enumerate(vocabulary):
        table[:, place] = items[:, at] == item
    return vocabulary, table


def at_least(share: float, counts: Array) -> Array:
    """The fewest of each count that make up the share, free of float rounding."""
    exact = Fraction(str(share))
    return np.array([math.ceil(exact * count) for count in counts.tolist()], np.int64)


def frequent_itemsets(table: Array, least: int, longest: int) -> set[tuple[int, ...]]:
    """The sets of up to `longest` of the table's columns that hold together in `least` rows."""
    if longest < 1 or not table.shape[1]:
        return set()
    # Half a row below the count, so that rounding cannot drop an itemset that just reaches it.
    support = (least - 0.5) / len(table)
    found = apriori(pd.DataFrame(table), support, max_len=longest, low_memory=True)
    return {tuple(sorted(map(int, itemset))) for itemset in found["itemsets"]}
