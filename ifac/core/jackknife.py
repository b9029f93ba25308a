"""Intervals for any figure that is computed from sums, by leaving out one block of rows at a time.

An array of replicates has the figure of all rows first, and then one for each block left out.
"""

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import Estimate

BLOCKS = 100
#: Student's t for a 95% interval, with `BLOCKS` - 1 degrees of freedom.
_T = 1.9842


def replicates(by_block: Array) -> Array:
    """From each block's sums, along the first axis, to the replicates of those sums."""
    total = by_block.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_block])


def standard_error(figure: Array) -> Array:
    """That of the figure whose replicates these are."""
    error: Array = np.sqrt((BLOCKS - 1) * figure[1:].var(axis=0))
    return error


def estimates(
    figure: Array, defined: Array, low: float = -np.inf, high: float = np.inf
) -> list[Estimate]:
    """An estimate for each column of replicates that is `defined`, within a figure's limits."""
    with np.errstate(invalid="ignore"):
        ends = figure[0] + np.outer([0, -_T, _T], standard_error(figure))
    usable = defined & np.isfinite(ends).all(axis=0)
    return [
        Estimate(*each) if ok else Estimate()
        for each, ok in zip(ends.clip(low, high).T.tolist(), usable, strict=True)
    ]
