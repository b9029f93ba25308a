"""Calibrates `parity`: thresholds for each group that keep the gaps within the user's limits."""

import math
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.rates import LEAST_ROWS, UNDISCLOSED, UNSEEN
from ifac.core.spec import PolicySpec
from ifac.policy.calibration import CalibrationData, standard_thresholds
from ifac.policy.checked import Checked
from ifac.policy.parity_candidates import GOOD, Candidates, candidates
from ifac.policy.parity_search import Gaps, Options, choose, nearest_gaps
from ifac.policy.thresholds import Policy, Thresholds


class UnmetGaps(IfacError):
    """No thresholds were found for the gaps asked for. `nearest` are gaps that can be met."""

    def __init__(self, asked: Gaps, nearest: Gaps) -> None:
        super().__init__(asked, nearest)
        self.asked = asked
        self.nearest = nearest

    def __str__(self) -> str:
        return (
            f"parity cannot meet a PDR gap of {self.asked.pdr:g} and an FNR gap of "
            f"{self.asked.fnr:g} without losing coverage or recall. The nearest gaps that it can "
            f"meet are policy.max_pdr_gap = {self.nearest.pdr:g} and policy.max_fnr_gap = "
            f"{self.nearest.fnr:g}. Accept those, or leave it more room: a lower policy.coverage, "
            "or a higher policy.max_group_abstention or policy.max_flip_confidence"
        )


def parity(data: CalibrationData, settings: PolicySpec, notes: list[str]) -> Policy:
    """Thresholds for each group. One that cannot have its own gets those of `standard`."""
    rows, labels, groups = data.checked, data.labels, data.groups
    standard = standard_thresholds(data, settings.model_copy(update={"kind": "standard"}))
    known = rows.prediction >= 0
    sizes = np.bincount(rows.group, minlength=len(groups))
    predicted = np.bincount(rows.group[known], minlength=len(groups))
    intersectional = [at for at, name in enumerate(groups) if name not in (UNDISCLOSED, UNSEEN)]
    tuned = [at for at in intersectional if predicted[at] >= LEAST_ROWS]
    own = known & np.isin(rows.group, tuned)
    thresholds = [standard] * len(groups)
    others = int((Policy(tuple(thresholds)).apply(rows.take(~own)).decision >= 0).sum())
    wanted = math.ceil(Fraction(str(settings.coverage)) * len(rows)) - others
    decided = min(wanted, int(own.sum()))
    if decided < wanted:
        notes.append(
            f"Coverage is {(decided + others) / len(rows):.3f}, below the target of "
            f"{settings.coverage}: unseen values, and rows under the standard thresholds, "
            "overspend the budget for abstentions."
        )
    shared = [groups[at] for at in intersectional if predicted[at] < LEAST_ROWS]
    if sizes[groups.index(UNDISCLOSED)] > 0:
        shared.append(UNDISCLOSED)
    if shared:
        notes.append(
            f"Undisclosed rows and groups of under {LEAST_ROWS} rows get the standard thresholds, "
            f"and parity does not bound their rates: {'; '.join(shared)}."
        )
    if unlabelled := [groups[at] for at in tuned if not _has_fnr(rows, labels, at)]:
        notes.append(
            "Parity bounds only the PDR of groups that lack the labels for an FNR: "
            f"{'; '.join(unlabelled)}."
        )
    if own.any():
        abstentions = {
            at: _abstentions_left(sizes[at], (own & (rows.group == at)).sum(), settings)
            for at in tuned
        }
        chosen = _tune(rows.take(own), labels[own], abstentions, decided, settings)
        for at, each in zip(tuned, chosen, strict=True):
            thresholds[at] = each
    return Policy(tuple(thresholds))


def _tune(
    rows: Checked, labels: Array, abstentions: dict[int, int], decided: int, settings: PolicySpec
) -> list[Thresholds]:
    weights = _weights(rows, labels)
    recall = weights[rows.prediction == 1, GOOD].sum() / weights[:, GOOD].sum()
    found, options = [], []
    for place, (at, allowed) in enumerate(abstentions.items()):
        members = rows.group == at
        each = candidates(rows.take(members), weights[members], settings.flip_cap, allowed)
        fnr = np.where(_has_fnr(rows, labels, at), each.fnr, np.nan)
        totals = np.column_stack([each.errors, each.decided, each.recall_surplus(recall)])
        found.append(each)
        options.append(Options(np.full(len(each), place), np.column_stack([each.pdr, fnr]), totals))
    every, asked = Options.join(options), Gaps(settings.max_pdr_gap, settings.max_fnr_gap)
    if (choice := choose(every, asked, decided)) is None:
        raise UnmetGaps(asked, nearest_gaps(every, asked, decided))
    return list(map(Candidates.join(found).chosen, choice))


def _abstentions_left(size: int, known: int, settings: PolicySpec) -> int:
    """The abstentions that a group has left after its unseen values."""
    limit = settings.max_group_abstention
    # By default a group may abstain 1.75 times as often as all rows together.
    share = 1.75 * (1 - settings.coverage) if limit is None else limit
    return max(0, math.floor(share * size + 1e-9) - int(size - known))


def _has_fnr(rows: Checked, labels: Array, group: int) -> bool:
    labelled = (rows.group == group) & (labels >= 0)
    # With labels only for the approved, there is no false negative to be seen.
    return bool(labelled.sum() >= LEAST_ROWS and (rows.prediction[labelled] == 0).any())


def _weights(rows: Checked, labels: Array) -> Array:
    """For each row, what it adds to the counts of rows, of bad outcomes and of good outcomes.

    A small group has few good outcomes, and thresholds chosen on its labels would fit their noise.
    So each label is replaced by its probability.
    """
    labelled = labels >= 0
    if len(np.unique(labels[labelled])) < 2:
        raise IfacError("parity needs both labels among the 'rules' and 'calibration' rows")
    matrix = _evidence(rows)
    fitted = LogisticRegression(solver="newton-cholesky").fit(matrix[labelled], labels[labelled])
    return np.column_stack([np.ones(len(rows)), fitted.predict_proba(matrix) * labelled[:, None]])


def _evidence(rows: Checked) -> sparse.csr_array:
    """The score and the unfair flag, with an intercept and a slope for each group."""
    group = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), rows.group)))
    # Forests give scores of exactly 0 and 1. A score is centred on the cutoff, as confidence is.
    log_odds = logit(rows.confidence.clip(max=0.995))
    score = np.where(rows.prediction == 1, log_odds, -log_odds)
    # Scaling a column down makes the penalty hold its coefficient closer to 0.
    slopes = group * (0.3 * score[:, None])
    return sparse.hstack([group, slopes, np.column_stack([score, rows.unfair])], format="csr")
