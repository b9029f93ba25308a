"""A group's odds over those of alike reference people, with an interval.

The outcome is regressed on the group and on controls: the grounded features, the held-out reference
score, which carries their interactions, and the propensity to be in the reference group. The last
keeps the estimate on the people for whom both sides have somebody alike, so it stays right where
the groups lie far apart and the regression does not.
"""

import math

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ifac.core import jackknife
from ifac.core.arrays import Array
from ifac.core.rates import Estimate, Z
from ifac.reference.overlap import propensity_model

#: What the controls miss of the features' effects does not shrink with the rows, so it is added to
#: a log odds ratio's standard error. From noisy decisions they learn less than from scores.
SCORE_ERROR, DECISION_ERROR = 0.005, 0.03
#: With a larger one, the data says nothing: the interval would span a factor of over 1,000.
MAX_ERROR = 1.75
#: Of each side, this many rows are enough to learn where it lies.
PROPENSITY_ROWS = 3000
#: The constant and the propensity are this large, so that the penalty leaves them alone.
_UNPENALISED = 100.0


def odds_ratio(controls: Array, outcome: Array, member: Array, *, binary: bool) -> Estimate:
    """For shuffled rows that are each a `member` of the group, or else a reference person.

    The `outcome` is the log-odds or, if `binary`, a decision of 1 or 0.
    """
    controls = controls[:, np.ptp(controls, axis=0) > 0]
    free = _UNPENALISED * np.c_[np.ones(len(member)), _propensity(controls, member)]
    # The slight penalty keeps the ratio finite even if every member is refused.
    matrix = np.c_[controls, free, member]
    if binary:
        if not np.ptp(outcome):
            return Estimate()
        weights = logistic_weights(matrix, outcome)
        fitted = expit(matrix @ weights)
        inverse = _penalised_inverse(matrix.T @ (matrix * (fitted * (1 - fitted))[:, None]))
    else:
        # A real penalty would move effect from features that reveal the group onto the group.
        inverse = _penalised_inverse(matrix.T @ matrix, 1e-4)
        weights = inverse @ (matrix.T @ outcome)
        fitted = matrix @ weights
    # The sandwich estimate, which holds even where the model is not quite right.
    influence = (matrix @ inverse[-1]) * (outcome - fitted)
    variance = influence @ influence * len(matrix) / max(len(matrix) - len(weights), 1)
    # It sees no variance where the controls tell the groups apart, or settle every decision.
    variance = max(variance, inverse[-1, -1] * (1 if binary else np.var(outcome - fitted)))
    return _from_log(weights[-1], math.sqrt(variance), DECISION_ERROR if binary else SCORE_ERROR)


def odds_ratios_from_chances(
    controls: Array, log_odds: Array, chances: Array, reference: int
) -> list[Estimate]:
    """For each group, where `chances` has a column of probabilities for each, and none is known.

    A regression needs only each group's means of the controls and of the outcome, and the
    probabilities give those as they give rates.
    """
    groups = chances.shape[1]
    matrix = np.column_stack([chances, controls - controls.mean(axis=0), log_odds])
    by_block = [part.T @ part for part in np.array_split(matrix, jackknife.BLOCKS)]
    gram = jackknife.replicates(np.array(by_block))
    overlap, sums = gram[:, :groups, :groups], gram[:, :groups, groups:]
    means = np.linalg.solve(overlap + 1e-6 * np.eye(groups), sums)
    within = gram[:, groups:, groups:] - means.mT @ (overlap.sum(axis=2)[..., None] * means)
    slopes = _penalised_inverse(within[:, :-1, :-1]) @ within[:, :-1, -1:]
    levels = means[..., -1] - (means[..., :-1] @ slopes)[..., 0]
    effects = levels - levels[:, [reference]]
    return list(map(_from_log, effects[0], jackknife.standard_error(effects), strict=True))


def highest(ratio: Estimate, errors: float) -> float:
    """An odds ratio, so many standard errors up. It is infinite if the ratio is undefined."""
    if ratio.value is None or ratio.upper is None:
        return math.inf
    return float(ratio.value * (ratio.upper / ratio.value) ** (errors / Z))


def logistic_weights(matrix: Array, decision: Array) -> Array:
    """Those of a logistic regression, with a slight penalty, on a matrix that has its constant."""
    model = LogisticRegression(C=10, solver="newton-cholesky", fit_intercept=False)
    weights: Array = model.fit(matrix, decision).coef_[0]
    return weights


def _propensity(controls: Array, member: Array) -> Array:
    if not controls.shape[1]:
        return np.zeros(len(member))
    sides = [np.flatnonzero(side)[:PROPENSITY_ROWS] for side in (member, ~member)]
    model = propensity_model(controls[np.concatenate(sides)], ~member[np.concatenate(sides)])
    # Back at the true sizes of the two sides.
    propensity: Array = expit(model.decision_function(controls) + np.log(1 / member.mean() - 1))
    return propensity


def _penalised_inverse(gram: Array, penalty: float = 0.1) -> Array:
    return np.linalg.inv(gram + penalty * np.eye(gram.shape[-1]))


def _from_log(effect: float, error: float, missed: float = SCORE_ERROR) -> Estimate:
    if not error < MAX_ERROR:
        return Estimate()
    margin = Z * math.hypot(error, missed)
    return Estimate(math.exp(effect), math.exp(effect - margin), math.exp(effect + margin))
