"""Fairlearn's and error-parity's decisions at a limit of 0.05, in their own environment.

`loadtests.parity` writes the task to standard input, and reads the approvals from standard output.
"""

import pickle
import sys
import warnings
from contextlib import redirect_stdout

import numpy as np
from error_parity import RelaxedThresholdOptimizer
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

LIMIT = 0.05


class Scores(BaseEstimator):
    """A fitted model whose one feature is its score."""

    fitted_ = True

    def fit(self, *_):
        return self

    def predict(self, X):
        return np.asarray(X)[:, 0]

    def __sklearn_is_fitted__(self):
        return True


def decide(columns, limit, cutoff):
    score, group, label, test = map(np.array, columns)
    X, train = score[:, None], ~test
    constraint = "demographic_parity" if limit == "pdr" else "true_positive_rate_parity"
    relaxed = RelaxedThresholdOptimizer(
        predictor=Scores().predict,
        constraint=constraint,
        tolerance=LIMIT,
        false_pos_cost=cutoff,
        false_neg_cost=1 - cutoff,
        seed=0,
    )
    relaxed.fit(X[train], label[train], group=group[train])
    # Fairlearn minimises the plain count of errors, whatever the cutoff.
    optimizer = ThresholdOptimizer(
        estimator=Scores(), constraints=constraint, prefit=True, predict_method="predict", tol=LIMIT
    )
    optimizer.fit(X[train], label[train], sensitive_features=group[train])
    return {
        "fairlearn": optimizer.predict(
            X[test], sensitive_features=group[test], random_state=0
        ).tolist(),
        "error-parity": relaxed(X[test], group=group[test]).tolist(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with redirect_stdout(sys.stderr):
        approvals = decide(*pickle.load(sys.stdin.buffer))
    pickle.dump(approvals, sys.stdout.buffer)
