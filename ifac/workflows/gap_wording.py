"""Gaps, ratios and other figures in words. Commands and reports share them."""

from ifac.core.rates import FEW_APPROVALS, FEW_REFUSALS, RATES
from ifac.core.stages import Stage


def impact_in_words(stage: Stage) -> str | None:
    """The worst group against the reference group; None if the groups are too small to say."""
    if stage.impact_group is None:
        return None
    ratio = stage.groups[stage.impact_group].impact_ratio
    return (
        f"{stage.impact_group} is approved {ratio.value:.2f} times as often as the reference "
        f"group, {stage.reference} (95% interval {ratio.lower:.2f} to {ratio.upper:.2f})"
    )


def gaps_in_words(stage: Stage) -> list[str]:
    """A sentence for each gap that is defined."""
    return [
        f"The {name.upper()} gap is {stage.gaps[name]:.3f}, from {ends.lowest} to {ends.highest}."
        for name in RATES
        if (ends := stage.gap_groups[name])
    ]


def missing_outcomes(*stages: Stage) -> str | None:
    """Why some error rates are undefined though their groups are large enough, if that is so."""
    reasons = {rates.fnr.reason for stage in stages for rates in stage.groups.values()}
    if not (found := [reason for reason in (FEW_REFUSALS, FEW_APPROVALS) if reason in reasons]):
        return None
    return (
        f"The FNR, the FPR and the recall are undefined where {' or '.join(found)}, since they "
        "would be wrong. Bad outcomes among the approved can still be set against those expected."
    )


def p_in_words(p_value: float | None) -> str:
    """A p-value, to three decimals."""
    return "–" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def hours_in_words(hours: float | None) -> str:
    """A turnaround, in the unit that suits it."""
    if hours is None:
        return "–"
    if hours < 1:
        return "under a minute" if hours < 1 / 60 else f"{60 * hours:.0f} min"
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:.1f} days"
