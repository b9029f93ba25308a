"""Calibrates `parity`: a cut-off for each group that keeps final rates within the user's limits."""

import math

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.rates import (
    LEAST_ROWS,
    UNDISCLOSED,
    UNSEEN,
    group_rates,
    has_fair_sample,
    standard_error,
    tally,
)
from ifac.core.spec import PolicySpec
from ifac.policy.calibration import CalibrationData
from ifac.policy.checked import Checked
from ifac.policy.parity_candidates import Group, Ranked
from ifac.policy.parity_search import Choice, Problem, choose
from ifac.policy.thresholds import Cutoff, Parity, Policy, ranking_score

#: A limit counts as met, and as one that decided the cut-offs, within this much.
_NEAR = 0.005


class UnmetLimits(IfacError):
    """The limits need flips that the user forbade. `policy` meets the `nearest` ones instead."""

    def __init__(self, nearest: dict[str, float], policy: Policy) -> None:
        super().__init__(nearest, policy)
        self.nearest = nearest
        self.policy = policy

    def __str__(self) -> str:
        named = " and ".join(f"policy.{key} = {value:g}" for key, value in self.nearest.items())
        return (
            "parity cannot meet its limits, since the changes that may not be flipped would "
            f"overspend the budget for review. The nearest that it can meet: {named}. Accept that, "
            "or leave it more room: a lower policy.coverage, a higher policy.max_group_abstention, "
            "or more flips (policy.flips, policy.max_flip_confidence)"
        )


def parity(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Each group's cut-off and band. Undisclosed rows and small groups keep the model's cut-off."""
    problem, members = state_problem(data, settings, notes)
    unchanged = [group.unchanged for group in problem.groups]
    if _within_budget(problem, unchanged) or _within_budget(problem, choose(problem).candidates):
        return solve(problem, members, data, settings, notes)
    needed = _needed_for_review(problem, members, data, settings)
    wider = settings.model_copy(update=needed)
    try:
        policy = solve(*state_problem(data, wider, []), data, wider, notes)
    except UnmetLimits as unmet:
        raise UnmetLimits(needed | unmet.nearest, unmet.policy) from None
    raise UnmetLimits(needed, policy)


def _reviewed(problem: Problem, candidates: list[Array]) -> Array:
    chosen = zip(problem.groups, candidates, strict=True)
    return np.array([group.figures(each[None]).reviewed[0] for group, each in chosen])


def _within_budget(problem: Problem, candidates: list[Array]) -> bool:
    reviewed = _reviewed(problem, candidates)
    crowded = (reviewed > problem.most_reviewed_by_group).any()
    return bool(reviewed.sum() <= problem.most_reviewed and not crowded)


def _needed_for_review(
    problem: Problem, members: list[list[int]], data: CalibrationData, settings: PolicySpec
) -> dict[str, float]:
    """Budgets that hold the unfair rows which may not be flipped."""
    held = _reviewed(problem, [group.unchanged for group in problem.groups])
    sizes = np.bincount(data.checked.group, minlength=len(data.groups))
    rows = np.array([sizes[places].sum() for places in members])
    decided = np.array([group.size for group in problem.groups]) - held
    coverage = min(settings.coverage, math.floor(1000 * decided.sum() / sizes.sum()) / 1000)
    share = max(_group_share(settings), math.ceil(1000 * (1 - decided / rows).max()) / 1000)
    return {"coverage": coverage, "max_group_abstention": share}


def solve(
    problem: Problem,
    members: list[list[int]],
    data: CalibrationData,
    settings: PolicySpec,
    notes: list[str],
) -> Policy:
    """The policy for what `state_problem` gives. Raises `UnmetLimits` if it lacks the flips."""
    choice = choose(problem)
    cutoffs = [Cutoff(data.cutoff, data.cutoff, data.cutoff)] * len(data.groups)
    for group, candidate, places in zip(problem.groups, choice.candidates, members, strict=True):
        for at in places:
            cutoffs[at] = group.cutoff(candidate)
    cap = settings.flip_cap if settings.flip_cap < math.inf else None
    binding = _binding(choice, settings)
    policy = Policy((), parity=Parity(tuple(cutoffs), cap, data.trusts_reference, binding))
    if nearest := _missed(choice, settings):
        if settings.flip_cap < math.inf:
            raise UnmetLimits(nearest, policy)
        named = " and ".join(f"{key} = {value:g}" for key, value in nearest.items())
        notes.append(f"So many rows have equal scores that parity reaches only {named}.")
    return policy


def state_problem(
    data: CalibrationData, settings: PolicySpec, notes: list[str]
) -> tuple[Problem, list[list[int]]]:
    """The problem to solve and, for each of its groups, which of `Schema.groups` it stands for."""
    names, known = data.groups, data.checked.prediction >= 0
    rows, labels = data.checked.take(known), data.labels[known]
    counts = tally(rows.group, rows.prediction, labels, len(names))
    labelled = has_fair_sample(counts.sum(axis=0)) and set(labels) >= {0, 1}
    ranked = _ranked(data, rows, labels if labelled else None, settings)
    sizes, scored = np.bincount(data.checked.group, minlength=len(names)), counts.sum(axis=(1, 2))
    large = [
        at
        for at, name in enumerate(names)
        if scored[at] >= LEAST_ROWS and name not in (UNDISCLOSED, UNSEEN)
    ]
    rest = [at for at in range(len(names)) if at not in large]
    members = [[at] for at in large] + ([rest] if scored[rest].any() else [])
    rates = group_rates(names, counts)
    with_fnr = [at for at in large if labelled and rates[names[at]].fnr.value is not None]
    _note_exceptions([names[at] for at in rest if scored[at]], labelled, settings, notes)
    if labelled and settings.max_fnr_gap < 1 and (lacking := sorted({*large} - {*with_fnr})):
        listed = "; ".join(names[at] for at in lacking)
        notes.append(f"The FNR limit leaves out groups that lack the labels for one: {listed}.")
    share = _group_share(settings)
    impact = None
    if settings.min_impact_ratio and data.reference in large:
        impact = large.index(data.reference), settings.min_impact_ratio
    found = ranked.good[rows.prediction == 1].sum()
    approving, recall = rows.prediction.mean(), found / max(ranked.good.sum(), 1)
    problem = Problem(
        [
            Group(ranked.take(np.isin(rows.group, places)), data.cutoff, movable=places != rest)
            for places in members
        ],
        in_pdr_gap={place: standard_error(approving, scored[at]) for place, at in enumerate(large)},
        in_fnr_gap={
            large.index(at): standard_error(recall, counts[at, :, 1].sum()) for at in with_fnr
        },
        max_pdr_gap=settings.max_pdr_gap,
        max_fnr_gap=settings.max_fnr_gap,
        impact=impact,
        most_reviewed=_left(1 - settings.coverage, sizes, scored),
        most_reviewed_by_group=[_left(share, sizes[places], scored[places]) for places in members],
        least_approved_good=float(found),
    )
    return problem, members


def _group_share(settings: PolicySpec) -> float:
    """By default a group may abstain 1.75 times as often as all rows together."""
    share = settings.max_group_abstention
    return min(1, 1.75 * (1 - settings.coverage)) if share is None else share


def _left(share: float, sizes: Array, scored: Array) -> int:
    """The reviews that some groups have left, after their rows with unseen values."""
    return max(0, math.floor(share * sizes.sum() + 1e-9) - int(sizes.sum() - scored.sum()))


def _note_exceptions(
    unbounded: list[str], labelled: bool, settings: PolicySpec, notes: list[str]
) -> None:
    if unbounded:
        notes.append(
            f"Undisclosed rows and groups of under {LEAST_ROWS} rows keep the model's cut-off, and "
            f"parity does not bound their rates: {'; '.join(unbounded)}."
        )
    if not labelled:
        notes.append(
            "Refusals are not labelled about as often as approvals, so parity applies only its "
            "limits on the PDR, and takes the scores for the labels."
        )


def _ranked(
    data: CalibrationData, rows: Checked, labels: Array | None, settings: PolicySpec
) -> Ranked:
    """Without `labels`, the scores stand in for them."""
    smoothed = truth = good = rows.probability
    if labels is not None:
        smoothed = _smoothed(rows, labels)
        truth, good = np.where(labels < 0, smoothed, labels), (labels == 1).astype(float)
    score = ranking_score(rows, data.trusts_reference)
    return Ranked(
        score, rows.prediction, rows.confidence >= settings.flip_cap, smoothed, truth, good
    )


def _smoothed(rows: Checked, labels: Array) -> Array:
    """Each label's probability, since a cost from a small group's labels would fit their noise.

    It is a regression on the score and the unfair flag, with an intercept and a slope by group.
    """
    group = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), rows.group)))
    # Forests give scores of exactly 0 and 1. A score is centred on the cutoff, as confidence is.
    log_odds = logit(rows.confidence.clip(max=0.995))
    score = np.where(rows.prediction == 1, log_odds, -log_odds)
    # Scaling a column down makes the penalty hold its coefficient closer to 0.
    slopes = group * (0.3 * score[:, None])
    matrix = sparse.hstack([group, slopes, np.column_stack([score, rows.unfair])], format="csr")
    fitted = LogisticRegression(solver="newton-cholesky").fit(
        matrix[labels >= 0], labels[labels >= 0]
    )
    return np.asarray(fitted.predict_proba(matrix)[:, 1])


def _missed(choice: Choice, settings: PolicySpec) -> dict[str, float]:
    """Each limit that the choice misses, with a setting that it meets."""
    gaps = {"max_pdr_gap": choice.pdr_gap, "max_fnr_gap": choice.fnr_gap}
    nearest = {
        key: round(math.ceil(gap / _NEAR) * _NEAR, 3)
        for key, gap in gaps.items()
        if gap > getattr(settings, key) + _NEAR
    }
    if choice.impact_ratio < (settings.min_impact_ratio or 0) - _NEAR:
        nearest["min_impact_ratio"] = max(round(choice.impact_ratio // _NEAR * _NEAR, 3), _NEAR)
    return nearest


def _binding(choice: Choice, settings: PolicySpec) -> tuple[str, ...]:
    """The limits that the choice is at."""
    room = {
        "max_pdr_gap": settings.max_pdr_gap - choice.pdr_gap,
        "max_fnr_gap": settings.max_fnr_gap - choice.fnr_gap,
        "min_impact_ratio": choice.impact_ratio - (settings.min_impact_ratio or -math.inf),
    }
    # The search keeps a margin inside each limit.
    slack = {
        "max_pdr_gap": 0.3 * settings.max_pdr_gap,
        "max_fnr_gap": 0.3 * settings.max_fnr_gap,
        "min_impact_ratio": 0.1,
    }
    return tuple(key for key, left in room.items() if left <= _NEAR + slack[key])
