"""Calibrates the policies that hold every group to the same thresholds (the paper's Eq. 6)."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ifac.core.arrays import Array
from ifac.core.spec import PolicySpec
from ifac.policy.checked import Checked
from ifac.policy.thresholds import Policy, Thresholds


@dataclass(frozen=True)
class CalibrationData:
    """The checked rows on which a policy's thresholds are set."""

    checked: Checked
    #: 1 if favourable, 0 if not, -1 if the row has no label.
    labels: Array
    #: Marks the rows that set shared thresholds. The rules were mined on the others.
    for_thresholds: Array
    #: The name of each group, as in `Schema.groups`.
    groups: list[str]


def full(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Keeps every prediction."""
    return Policy((Thresholds(0.5, (0.5, 0.5), keeps_unfair=True),) * len(data.groups))


def uncertainty(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Spends the budget for abstentions on the least confident predictions."""
    checked = data.checked.take(data.for_thresholds)
    known = checked.prediction >= 0
    keep = _keep_from(checked.confidence[known], budget(len(checked), settings) - (~known).sum())
    return _for_all_groups(Thresholds(0.5, (keep, keep), keeps_unfair=True), data, settings, notes)


def standard(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Spends the budget on unfair predictions first, and flips those that do not fit."""
    return _for_all_groups(standard_thresholds(data, settings), data, settings, notes)


def budget(count: int, settings: PolicySpec) -> int:
    """How many of the rows may be abstained from."""
    return math.ceil((1 - Fraction(str(settings.coverage))) * count)


def standard_thresholds(data: CalibrationData, settings: PolicySpec) -> Thresholds:
    """τ_u and τ_f of the paper."""
    checked = data.checked.take(data.for_thresholds)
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


def _for_all_groups(
    thresholds: Thresholds, data: CalibrationData, settings: PolicySpec, notes: list[str]
) -> Policy:
    policy = Policy((thresholds,) * len(data.groups))
    checked = data.checked.take(data.for_thresholds)
    abstained = int((policy.apply(checked).decision < 0).sum())
    if abstained > budget(len(checked), settings):
        notes.append(
            f"Coverage is {1 - abstained / len(checked):.3f}, below the target of "
            f"{settings.coverage}: unseen values, and unfair predictions too confident to flip "
            "(policy.max_flip_confidence), overspend the budget for abstentions."
        )
    return policy


def _keep_from(confidence: Array, left: int) -> float | None:
    if left <= 0:
        return 0.5
    return float(np.sort(confidence)[left]) if left < len(confidence) else None
