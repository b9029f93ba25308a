"""Lists the thresholds that `parity` may give a group, each with the counts that it would yield."""

from dataclasses import dataclass

import numpy as np

from ifac.core.arrays import Array, Arrays
from ifac.policy.checked import Checked
from ifac.policy.thresholds import Thresholds

#: How many steps are tried for τ_u, and for each τ_f. Finer steps gain under 0.001 in accuracy.
FLIP_STEPS, KEEP_STEPS = 10, 30
#: The decisions, along the second axis of `Candidates.counts`.
REFUSED, APPROVED = range(2)
#: Along its last axis, and that of a row's weights: all rows, bad outcomes and good outcomes.
ROWS, BAD, GOOD = range(3)


@dataclass(frozen=True)
class Candidates(Arrays):
    """Sets of thresholds that a group could be given, with what each would do to its rows."""

    #: τ_u, then τ_f for an unfavourable and for a favourable prediction.
    thresholds: Array
    #: By decision (unfavourable, favourable): the rows, then the bad and good outcomes among them.
    counts: Array

    @property
    def decided(self) -> Array:
        """How many rows each candidate decides without a reviewer."""
        return np.asarray(self.counts[:, :, ROWS].sum(axis=1))

    @property
    def errors(self) -> Array:
        """The false negatives and false positives that each candidate is expected to make."""
        return np.asarray(self.counts[:, REFUSED, GOOD] + self.counts[:, APPROVED, BAD])

    @property
    def pdr(self) -> Array:
        """Each candidate's positive decision rate, among the rows that it decides."""
        return np.asarray(self.counts[:, APPROVED, ROWS] / self.decided)

    @property
    def fnr(self) -> Array:
        """Each candidate's expected false negative rate, among the rows that it decides."""
        good = self.counts[:, :, GOOD].sum(axis=1)
        return np.asarray(self.counts[:, REFUSED, GOOD] / good.clip(1e-9))

    def recall_surplus(self, recall: float) -> Array:
        """The true positives beyond those that this recall needs. Unlike recall, it adds up."""
        true_positives = self.counts[:, APPROVED, GOOD]
        false_negatives = self.counts[:, REFUSED, GOOD]
        return np.asarray((1 - recall) * true_positives - recall * false_negatives)

    def chosen(self, at: int) -> Thresholds:
        """The candidate at a position, as the thresholds that a policy stores."""
        flip, *keep = self.thresholds[at].tolist()
        unfavourable, favourable = (None if each == np.inf else each for each in keep)
        return Thresholds(flip, (unfavourable, favourable), keeps_unfair=True)


def candidates(rows: Checked, weights: Array, flip_cap: float, abstentions: int) -> Candidates:
    """One group's choices within its limit on abstentions. `weights` is what each row counts."""
    order = np.argsort(rows.confidence, kind="stable")
    rows, weights = rows.take(order), weights[order]
    unfair = rows.confidence[rows.unfair]
    flips = _cuts(unfair, int((unfair < flip_cap).sum()), FLIP_STEPS).clip(max=flip_cap)
    found = Candidates.join(_with_flip(rows, weights, flip, abstentions) for flip in flips)
    return found.take(found.decided >= max(1, len(rows) - abstentions))


def _with_flip(rows: Checked, weights: Array, flip: float, abstentions: int) -> Candidates:
    flipped = rows.unfair & (rows.confidence < flip)
    keeps, decided = [], []
    for label in (0, 1):
        unflipped = (rows.prediction == label) & ~flipped
        confidence = rows.confidence[unflipped]
        keep = _cuts(confidence, min(abstentions, len(confidence)), KEEP_STEPS)
        # What is kept from each row up, and nothing past the last.
        above = np.vstack([weights[unflipped][::-1].cumsum(axis=0)[::-1], np.zeros(3)])
        gained = weights[flipped & (rows.prediction == 1 - label)].sum(axis=0)
        keeps.append(keep)
        decided.append(above[confidence.searchsorted(keep)] + gained)
    first, second = np.indices([len(keep) for keep in keeps]).reshape(2, -1)
    return Candidates(
        np.column_stack([np.full(len(first), flip), keeps[0][first], keeps[1][second]]),
        np.stack([decided[0][first], decided[1][second]], axis=1),
    )


def _cuts(confidence: Array, most: int, steps: int) -> Array:
    """Thresholds that leave from none to `most` of these sorted values below, in even steps."""
    ranks = np.linspace(0, most, steps + 1).round().astype(int)
    values = np.append(confidence, np.inf)
    # Where the lowest value is reached, new rows below it must pass too.
    cuts = np.where(values[ranks] > values[0], values[ranks], 0.5)
    return np.unique(cuts)
