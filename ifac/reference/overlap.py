"""Finds the people whose reference score is a guess, since the reference group has nobody alike."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ifac.core.arrays import Array, blocks, distinct
from ifac.data.encoding.schema import Rows, Schema
from ifac.reference.basis import linear_basis
from ifac.reference.regression import blind_residuals

#: The least probability of being in the reference group, were it as large as the person's own.
MIN_PROPENSITY = 0.05
#: A group lies apart if over this share of it is not comparable. If under this share is
#: comparable, those people are only its far tail, and do not count as comparable either.
TAIL = 0.1
#: Of each group, this many rows are enough to learn where it lies.
MAX_ROWS = 2000
#: The standard errors at which scores surely depend on the group.
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Overlap:
    """Two marks for each row."""

    #: The reference group has somebody alike.
    comparable: Array
    #: The row's group lies apart, and its features alone explain its scores as well.
    explained_by_features: Array


def find_overlap(rows: Rows, log_odds: Array, schema: Schema) -> Overlap:
    """Holds each group against the reference group. The rows must be shuffled."""
    basis = linear_basis(rows.take(slice(10 * MAX_ROWS)), schema, schema.grounded)
    in_reference = schema.group_of(rows) == schema.reference_group
    reference = np.flatnonzero(in_reference)[:MAX_ROWS]
    # Those who disclose only some values form groups of their own here.
    _, combination = distinct(rows.items[:, : len(schema.sensitive)])
    overlap = Overlap(np.ones(len(rows), bool), np.zeros(len(rows), bool))
    for each in np.unique(combination[~in_reference]):
        members = np.flatnonzero(combination == each)
        both = np.r_[reference, members[:MAX_ROWS]]
        matrix = basis(rows.take(both)).astype(float)
        model = propensity_model(matrix, in_reference[both])
        parts = (basis(rows.take(members[block])) for block in blocks(len(members), 4096))
        propensity = np.concatenate([model.predict_proba(part)[:, 1] for part in parts])
        comparable = propensity >= MIN_PROPENSITY
        overlap.comparable[members] = comparable & (comparable.mean() >= TAIL)
        if TAIL <= comparable.mean() < 1 - TAIL:
            residuals = blind_residuals(rows.take(both), log_odds[both], schema)
            # The log-odds of the propensity, back at the true sizes of the two groups.
            prior = np.log(len(reference) / (len(both) - len(reference)))
            surprise = in_reference[both] - expit(model.decision_function(matrix) + prior)
            overlap.explained_by_features[members] = not _covary(surprise, residuals)
    return overlap


def propensity_model(matrix: Array, in_reference: Array) -> LogisticRegression:
    """The probability of being in the reference group, were it as large as the other."""
    # Both sides weigh as much as the smaller one, so that the penalty keeps a small group from
    # seeming apart by chance.
    sizes = np.bincount(in_reference)
    weights = sizes.min() / sizes[in_reference.astype(int)]
    model = LogisticRegression(C=5, solver="newton-cholesky", tol=1e-3)
    return model.fit(matrix, in_reference, weights)


def _covary(first: Array, second: Array) -> bool:
    """The generalised covariance test: whether two sets of residuals surely go together."""
    products = first * second
    return bool(abs(products.mean()) > STANDARD_ERRORS * products.std() / np.sqrt(len(products)))
