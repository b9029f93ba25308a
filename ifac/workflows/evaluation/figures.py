"""Turns the counts of held-out decisions into figures, pooled over the splits."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ifac.core.rates import (
    RATES,
    GroupRates,
    comparable,
    cost,
    gap,
    group_rates,
    has_fair_sample,
    rate,
)
from ifac.core.stages import COMPARED, Among, Counts, Stage

#: The figures that sum up a policy's automated decisions, and its final ones, with their titles.
HEADLINES = {
    "coverage": "Coverage",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    **{f"{name}_gap": f"{name.upper()} gap" for name in RATES},
}
FINAL_HEADLINES = {
    "cost": "Cost",
    "approved": "Approved",
    "recall": "Recall",
    "impact_ratio": "Impact ratio",
    **{f"{name}_gap": f"{name.upper()} gap" for name in RATES},
}
GROUP_RATES = {**{name: name.upper() for name in RATES}, "abstention": "Abstention"}


@dataclass(frozen=True)
class Pool:
    """One policy's counts at one stage, from each split."""

    splits: Sequence[Counts]
    #: How many times the splits hold out the same row.
    copies: float
    cutoff: float

    def stage(self, among: Among | None = None) -> Stage:
        """The rates of all splits' counts together."""
        return Counts.total(self.splits).stage(copies=self.copies, among=among)


@dataclass(frozen=True)
class Figures:
    """One policy at one stage. A figure that is undefined is None."""

    #: The headlines, and the gap and standard deviation across groups of each of `GROUP_RATES`.
    pooled: dict[str, float | None]
    #: The standard deviation of each of those across the splits.
    spread: dict[str, float | None]
    stage: Stage

    @property
    def groups(self) -> dict[str, GroupRates]:
        """Each group's rates."""
        return self.stage.groups

    @classmethod
    def of(cls, pool: Pool, among: Among, *, spread: bool = True) -> Self:
        """The pooled figures, with gaps `among` these groups, and perhaps their spread."""
        stage = pool.stage(among)
        pooled = _measure(Counts.total(pool.splits), stage, among, pool.copies, pool.cutoff)
        splits = pool.splits if spread else ()
        each = [_measure(c, c.stage(among=among), among, 1, pool.cutoff) for c in splits]
        return cls(pooled, {name: _deviation(e[name] for e in each) for name in pooled}, stage)


def _measure(
    counts: Counts, stage: Stage, among: Among, copies: float, cutoff: float
) -> dict[str, float | None]:
    total = counts.everyone
    (everyone,) = group_rates([""], total[None], copies=copies).values()
    refused, approved, abstained = total.sum(axis=1)
    (tn, fn), (fp, tp) = total[:2, :2]
    labelled = tn + fn + fp + tp
    # These count false refusals too, so they need what the FNR needs.
    accuracy = rate(tn + tp, labelled, copies).value if has_fair_sample(total) else None
    figures = {
        "coverage": rate(refused + approved, refused + approved + abstained, copies).value,
        "approved": everyone.pdr.value,
        "cost": None if accuracy is None else float(cost(fp, fn, cutoff) / labelled),
        "accuracy": accuracy,
        "precision": rate(tp, tp + fp, copies).value,
        "recall": None if everyone.fnr.value is None else 1 - everyone.fnr.value,
        "impact_ratio": stage.impact_ratio,
    }
    for name in COMPARED:
        figures[f"{name}_gap"] = gap(stage.groups, name, among[name])
        figures[f"{name}_std"] = _deviation(comparable(stage.groups, name, among[name]).values())
    return figures


def _deviation(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return statistics.stdev(defined) if len(defined) > 1 else None
