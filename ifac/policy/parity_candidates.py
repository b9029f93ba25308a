"""One group's rows in the order of their scores, and what each cut-off and band would make of them.

A candidate is three positions: how many rows lie at or below the band's lower end, the cut-off, and
the band's upper end. Figures come for two reviewers: one who follows the recommendation, and one
who is always right.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ifac.core.arrays import Array, Arrays
from ifac.core.rates import cost
from ifac.policy.thresholds import Cutoff

#: The grid has a cut-off at each of this many steps through the group.
STEPS = 40
#: The shares of the widest band that lie below and above the cut-off.
_BANDS = np.array([(0, 0), (0.25, 0.25), (0.5, 0), (0, 0.5), (0.5, 0.5), (1, 0), (0, 1)])
_MOVES = np.array(list(product(range(3), repeat=3)))


@dataclass(frozen=True)
class Ranked(Arrays):
    """The rows that have a prediction, as `parity` sees them."""

    score: Array
    prediction: Array
    #: Marks the predictions that may be changed only by a reviewer.
    protected: Array
    #: The smoothed probability of a favourable label, from which the cost is expected.
    smoothed: Array
    #: What a reviewer who is right does: the label or, without one, its probability.
    truth: Array
    #: What the row adds to the favourable labels, for the FNR and the recall.
    good: Array


@dataclass(frozen=True)
class Figures(Arrays):
    """For each candidate, sums over the group. The last two have a column for each reviewer."""

    #: The mean of the two reviewers' costs.
    cost: Array
    reviewed: Array
    approved: Array
    approved_good: Array


class Group:
    """A group's running sums, from which any candidate's figures follow at once."""

    def __init__(self, rows: Ranked, cutoff: float, *, movable: bool) -> None:
        """`cutoff` is the base model's. Unless the group is `movable`, it keeps that one."""
        rows = rows.take(np.argsort(rows.score, kind="stable"))
        self.size, self.good = len(rows), float(rows.good.sum())
        self._scores, self._cutoff, self._movable = rows.score, cutoff, movable
        #: The positions that part no equal scores.
        self._edges = np.r_[0, np.flatnonzero(np.diff(rows.score)) + 1, len(rows)]
        self.unchanged = np.full(3, np.searchsorted(rows.score, cutoff, "right"))
        weights = np.column_stack([np.ones(len(rows)), rows.smoothed, rows.truth, rows.good])
        held = (rows.protected & (rows.prediction == label) for label in (0, 1))
        self._all, self._held_refusals, self._held_approvals = (
            np.vstack([np.zeros(4), np.cumsum(weights * chosen[:, None], axis=0)])
            for chosen in (np.ones(len(rows)), *held)
        )

    def grid(self, widest: float) -> Array:
        """Candidates all over the group, with bands of up to `widest` rows."""
        cuts = np.r_[
            self.unchanged[1], np.linspace(0, self.size, STEPS + 1) if self._movable else []
        ]
        below, above = widest * _BANDS.T
        bands = np.column_stack([-below, np.zeros(len(below)), above])
        return np.unique(self.nearest((cuts[:, None, None] + bands).reshape(-1, 3)), axis=0)

    def around(self, centre: Array, rows: float) -> Array:
        """The candidates whose positions are those of `centre`, or so many rows to either side."""
        below = np.searchsorted(self._edges, centre - rows, "right") - 1
        above = np.searchsorted(self._edges, centre + rows)
        sides = self._edges.take([below, above], mode="clip")
        places = np.vstack([sides, self.nearest(centre)])
        if not self._movable:
            places[:, 1] = self.unchanged[1]
        low, cut, high = places[_MOVES, range(3)].T
        return np.unique(
            np.column_stack([np.minimum(low, cut), cut, np.maximum(high, cut)]), axis=0
        )

    def nearest(self, positions: Array) -> Array:
        """The closest positions that thresholds can have."""
        midway = (self._edges[1:] + self._edges[:-1]) / 2
        return np.asarray(self._edges[np.searchsorted(midway, positions)])

    def figures(self, candidates: Array) -> Figures:
        """What each of the candidates gives."""
        low, cut, high = candidates.T
        every, refusals, approvals = self._all, self._held_refusals, self._held_approvals
        held_above = refusals[-1] - refusals[high]
        automated = (every[-1] - every[high] - held_above).T
        reviewed = (every[high] - every[low] + held_above + approvals[low]).T
        followed = (every[-1] - every[cut]).T
        rows, smoothed, truth, good = range(4)

        def total(approved: Array, rightly_approved: Array) -> Array:
            wrongly_refused = every[-1, smoothed] - rightly_approved
            wrongly_approved = approved[rows] - approved[smoothed]
            return np.asarray(cost(wrongly_approved, wrongly_refused, self._cutoff))

        if_followed = total(followed, followed[smoothed])
        if_right = total(automated, automated[smoothed] + reviewed[smoothed])
        return Figures(
            (if_followed + if_right) / 2,
            reviewed[rows],
            np.column_stack([followed[rows], automated[rows] + reviewed[truth]]),
            np.column_stack([followed[good], automated[good] + reviewed[good]]),
        )

    def cutoff(self, candidate: Array) -> Cutoff:
        """A candidate as thresholds on the score."""
        return Cutoff(*map(self._threshold, candidate.tolist()))

    def _threshold(self, position: int) -> float:
        """A short number well between two scores, so that rounding moves no row across it."""
        if position == self.unchanged[1]:
            return self._cutoff
        below = self._scores[position - 1] if position else -1e-9
        above = self._scores[position] if position < self.size else 1.0
        middle = float(below + above) / 2
        short = (round(middle, digits) for digits in range(2, 16))
        return next((each for each in short if abs(each - middle) < (above - below) / 4), middle)
