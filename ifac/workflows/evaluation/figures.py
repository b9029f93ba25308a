"""Turns the counts of held-out decisions into figures, pooled over the splits."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import RATES, GroupRates, comparable, gap, group_rates, rate, tally

#: A `rates.tally` by the group's name, since one split may know a group that another does not.
GroupTallies = dict[str, Array]
#: The figures that sum up a policy, with their titles.
HEADLINES = {
    "coverage": "Coverage",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    **{f"{name}_gap": f"{name.upper()} gap" for name in RATES},
}
GROUP_RATES = {**{name: name.upper() for name in RATES}, "abstention": "Abstention"}


@dataclass(frozen=True)
class Figures:
    """One policy at one stage. A figure that is undefined is None."""

    #: The headlines, and the gap and standard deviation across groups of each of `GROUP_RATES`.
    pooled: dict[str, float | None]
    #: The standard deviation of each of those across the splits.
    spread: dict[str, float | None]
    groups: dict[str, GroupRates]

    @classmethod
    def pool(cls, splits: Sequence[GroupTallies], copies: float) -> Self:
        """The figures of all splits' counts together, and their spread from split to split.

        `copies` is how many times the splits hold out the same row.
        """
        names = dict.fromkeys(name for counts in splits for name in counts)
        total = {name: np.sum([c[name] for c in splits if name in c], axis=0) for name in names}
        pooled, groups = _measure(total, copies)
        each = [_measure(counts, 1)[0] for counts in splits]
        return cls(pooled, {name: _deviation([e[name] for e in each]) for name in pooled}, groups)


def count(groups: Sequence[str], group: Array, decision: Array, labels: Array) -> GroupTallies:
    """One split's rows by decision and label, under the name of each of the `groups`."""
    return dict(zip(groups, tally(group, decision, labels, len(groups)), strict=True))


def _measure(
    counts: GroupTallies, copies: float
) -> tuple[dict[str, float | None], dict[str, GroupRates]]:
    table = np.array(list(counts.values()))
    groups = group_rates(list(counts), table, copies=copies)
    total = table.sum(axis=0)
    (everyone,) = group_rates([""], total[None], copies=copies).values()
    refused, approved, abstained = total.sum(axis=1)
    (tn, fn), (fp, tp) = total[:2, :2]
    figures = {
        "coverage": rate(refused + approved, refused + approved + abstained, copies).value,
        "accuracy": rate(tn + tp, tn + fn + fp + tp, copies).value,
        "precision": rate(tp, tp + fp, copies).value,
        "recall": None if everyone.fnr.value is None else 1 - everyone.fnr.value,
    }
    for name in GROUP_RATES:
        figures[f"{name}_gap"] = gap(groups, name)
        figures[f"{name}_std"] = _deviation(comparable(groups, name))
    return figures, groups


def _deviation(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return statistics.stdev(defined) if len(defined) > 1 else None
