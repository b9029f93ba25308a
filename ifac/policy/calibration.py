"""Calibrates the policies that hold every group to the same thresholds (the paper's Eq. 6)."""

import math
from fractions import Fraction

import numpy as np

from ifac.arrays import Array
from ifac.checks import Checked
from ifac.policy.thresholds import Thresholds
from ifac.spec import PolicySpec

FULL = Thresholds(0.5, (0.5, 0.5), keeps_unfair=True)


def budget(count: int, settings: PolicySpec) -> int:
    """How many of the rows may be abstained from."""
    return math.ceil((1 - Fraction(str(settings.coverage))) * count)


def uncertainty(checked: Checked, settings: PolicySpec) -> Thresholds:
    known = checked.prediction >= 0
    keep = _keep_from(checked.confidence[known], budget(len(checked), settings) - (~known).sum())
    return Thresholds(0.5, (keep, keep), keeps_unfair=True)


def standard(checked: Checked, settings: PolicySpec) -> Thresholds:
    known = checked.prediction >= 0
    unfair = np.sort(checked.confidence[checked.unfair])
    allowed = budget(len(checked), settings)
    wanted = math.ceil(allowed * Fraction(str(settings.unfair_reject_weight)))
    if not wanted:
        flip = math.inf
    elif wanted >= len(unfair):
        flip = 0.5
    else:
        # Rows tied with the last one that must be flipped are flipped with it.
        flip = float(unfair[unfair > unfair[-wanted - 1]].min(initial=math.inf))
    flip = min(flip, settings.flip_cap)
    left = allowed - (unfair >= flip).sum() - (~known).sum()
    keep = _keep_from(checked.confidence[known & ~checked.unfair], left)
    return Thresholds(flip, (keep, keep), keeps_unfair=False)


def _keep_from(confidence: Array, left: int) -> float | None:
    if left <= 0:
        return 0.5
    return float(np.sort(confidence)[left]) if left < len(confidence) else None
