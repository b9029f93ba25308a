"""Sums up, by group, what the comparison with the reference group showed besides the rules."""

import math

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import LEAST_ROWS
from ifac.data.encoding.schema import Schema
from ifac.model.baseline import Diagnostics
from ifac.reference.comparison import Comparison
from ifac.rules.penalty_mining import is_significant


def diagnose(comparison: Comparison, group: Array, schema: Schema) -> Diagnostics:
    """`group` is each compared row's. Groups of too few rows for a rate are left out."""
    not_comparable, favoured = {}, {}
    for at, name in enumerate(schema.groups[: len(schema.cells)]):
        members = group == at
        if at == schema.reference_group or members.sum() < LEAST_ROWS:
            continue
        not_comparable[name] = float(1 - comparison.comparable[members].mean())
        bonus = -comparison.penalty[members & ~np.isnan(comparison.penalty)]
        count = np.array(len(bonus))
        if count >= LEAST_ROWS and is_significant(count, bonus.sum(), (bonus**2).sum()):
            favoured[name] = round(math.exp(bonus.mean()), 6)
    return Diagnostics(round(comparison.explained, 6), not_comparable, favoured, comparison.proxies)
