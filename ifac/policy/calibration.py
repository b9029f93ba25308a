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
    #: Whether uncertainty may send at most half of either prediction to review.
    half_at_most: bool
    #: The base model's cutoff, and the reference group's position in `groups`.
    cutoff: float = 0.5
    reference: int = 0
    #: False if a penalty could come from columns that the spec lacks.
    trusts_reference: bool = True


def full(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Keeps every prediction."""
    return Policy(
        (Thresholds(0.5, (0.5, 0.5), keeps_unfair=True),) * len(data.groups), passive=True
    )


def uncertainty(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Spends the budget for abstentions on the least confident predictions."""
    checked = data.checked.take(data.for_thresholds)
    known = checked.prediction >= 0
    left = budget(len(checked), settings) - int((~known).sum())
    keep = _keep_from(checked.take(known), left, data.half_at_most)
    return _for_all_groups(Thresholds(0.5, keep, keeps_unfair=True), data, settings, notes)


def standard(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Spends the budget on unfair predictions first, and flips those that do not fit."""
    return _for_all_groups(_standard_thresholds(data, settings), data, settings, notes)


def budget(count: int, settings: PolicySpec) -> int:
    """How many of the rows may be abstained from."""
    return math.ceil((1 - Fraction(str(settings.coverage))) * count)


def _standard_thresholds(data: CalibrationData, settings: PolicySpec) -> Thresholds:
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
    left = allowed - int((unfair >= flip).sum() + (~known).sum())
    keep = _keep_from(checked.take(known & ~checked.unfair), left, data.half_at_most)
    return Thresholds(flip, keep, keeps_unfair=False)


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


def _keep_from(rows: Checked, left: int, half_at_most: bool) -> tuple[float | None, float | None]:
    """τ_f for each prediction, such that at most `left` of the least confident rows lie below."""
    if left <= 0:
        return 0.5, 0.5
    if not half_at_most:
        shared = float(np.sort(rows.confidence)[left]) if left < len(rows) else None
        return shared, shared
    # One shared threshold would send nearly every approval of a weak model to review.
    by_prediction = [np.sort(rows.confidence[rows.prediction == each]) for each in (0, 1)]
    medians = [float(each[len(each) // 2]) if len(each) else 0.5 for each in by_prediction]
    eligible = np.sort(rows.confidence[rows.confidence < np.array(medians)[rows.prediction]])
    shared = float(eligible[left]) if left < len(eligible) else 1.0
    return min(shared, medians[0]), min(shared, medians[1])
