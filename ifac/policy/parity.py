"""Calibrates `parity`: thresholds for each group that keep the gaps within the user's limits."""

import math
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ifac.arrays import Array
from ifac.checks import Checked
from ifac.encoding.schema import UNDISCLOSED
from ifac.errors import IfacError
from ifac.policy.parity_candidates import Candidates, candidates
from ifac.policy.parity_search import Gaps, Options, choose, nearest_gaps
from ifac.policy.thresholds import Policy, Thresholds
from ifac.rates import LEAST_ROWS
from ifac.spec import PolicySpec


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


def parity(
    rows: Checked,
    labels: Array,
    groups: list[str],
    standard: Thresholds,
    settings: PolicySpec,
    notes: list[str],
) -> Policy:
    """`standard` is for the groups that cannot have thresholds of their own."""
    known = rows.prediction >= 0
    sizes = np.bincount(rows.group, minlength=len(groups))
    # The last two groups are `undisclosed` and `unseen`.
    large = np.bincount(rows.group[known], minlength=len(groups))[:-2] >= LEAST_ROWS
    tuned: list[int] = np.flatnonzero(large).tolist()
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
    shared = [groups[at] for at in np.flatnonzero(~large)] + ([UNDISCLOSED] if sizes[-2] else [])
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
        rooms = {at: _room(sizes[at], (own & (rows.group == at)).sum(), settings) for at in tuned}
        chosen = _tune(rows.take(own), labels[own], rooms, decided, settings)
        for at, each in zip(tuned, chosen, strict=True):
            thresholds[at] = each
    return Policy(tuple(thresholds))


def _tune(
    rows: Checked, labels: Array, rooms: dict[int, int], decided: int, settings: PolicySpec
) -> list[Thresholds]:
    weights = _weights(rows, labels)
    recall = weights[rows.prediction == 1, 2].sum() / weights[:, 2].sum()
    found, options = [], []
    for place, (at, room) in enumerate(rooms.items()):
        members = rows.group == at
        each = candidates(rows.take(members), weights[members], settings.flip_cap, room)
        fnr = np.where(_has_fnr(rows, labels, at), each.fnr, np.nan)
        totals = np.column_stack([each.errors, each.decided, each.recall_surplus(recall)])
        found.append(each)
        options.append(Options(np.full(len(each), place), np.column_stack([each.pdr, fnr]), totals))
    every, asked = Options.join(options), Gaps(settings.max_pdr_gap, settings.max_fnr_gap)
    if (choice := choose(every, asked, decided)) is None:
        raise UnmetGaps(asked, nearest_gaps(every, asked, decided))
    return list(map(Candidates.join(found).chosen, choice))


def _room(size: int, known: int, settings: PolicySpec) -> int:
    """The abstentions that a group has left after its unseen values."""
    limit = settings.max_group_abstention
    share = 1.75 * (1 - settings.coverage) if limit is None else limit
    return max(0, math.floor(share * size + 1e-9) - int(size - known))


def _has_fnr(rows: Checked, labels: Array, group: int) -> bool:
    labelled = (rows.group == group) & (labels >= 0)
    # With labels only for the approved, there is no false negative to be seen.
    return bool(labelled.sum() >= LEAST_ROWS and (rows.prediction[labelled] == 0).any())


def _weights(rows: Checked, labels: Array) -> Array:
    """What each row counts as a row, as a bad outcome and as a good one.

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
    score = logit(rows.confidence.clip(max=0.995)) * (2 * rows.prediction - 1)
    # Scaling a column down makes the penalty hold its coefficient closer to 0.
    slopes = group * (0.3 * score[:, None])
    return sparse.hstack([group, slopes, np.column_stack([score, rows.unfair])], format="csr")
