"""Computes the reference score from a stored regression."""

from dataclasses import dataclass, replace

import numpy as np

from ifac.base_model.runtime import Graph
from ifac.core.arrays import Array
from ifac.data.encoding.projection import Marks, Projection
from ifac.data.encoding.schema import Rows

#: Log-odds count only this far from the cut-off's: odds of 1 to 100, either way.
MAX_LOG_ODDS = 4.6


@dataclass(frozen=True)
class Terms:
    """The inputs of the regression. The linear part and the trees share those in the middle."""

    projection: Projection
    intercept: float
    #: The linear part is the sum of the places before this one, which hold their own effects.
    linear_end: int
    #: The trees read the places from this one on.
    trees_start: int

    def split(self, matrix: Array) -> tuple[Array, Array]:
        """From the projection's matrix: the linear part, and the input of the trees."""
        linear = matrix[:, : self.linear_end].sum(axis=1, dtype=float) + self.intercept
        return linear, np.ascontiguousarray(matrix[:, self.trees_start :])


@dataclass(frozen=True)
class Regression:
    """The base model's `log_odds`, as a function of the grounded features and the groups."""

    terms: Terms
    trees: Graph

    def __call__(self, rows: Rows) -> Array:
        """The log-odds that the base model is expected to give such rows."""
        linear, inputs = self.terms.split(self.terms.projection(rows))
        total = linear + self.trees.run({"X": inputs}, "variable")[:, 0]
        clipped: Array = np.minimum(np.maximum(total, -MAX_LOG_ODDS), MAX_LOG_ODDS)
        return clipped

    def as_if(self, column: int, item: int, *, unless: int | None = None) -> Regression:
        """The same regression for people who all had this item in a column, `unless` another."""

        def changed(marks: Marks) -> Marks:
            values = (
                own if at == unless else marks.values[item] for at, own in enumerate(marks.values)
            )
            return replace(marks, values=tuple(values)) if marks.column == column else marks

        projection = self.terms.projection
        projection = replace(projection, marks=tuple(map(changed, projection.marks)))
        return replace(self, terms=replace(self.terms, projection=projection))


def log_odds(probability: Array, cutoff: float, limit: float = MAX_LOG_ODDS) -> Array:
    """The log-odds less the cut-off's, so that a prediction is favourable above 0; clipped."""
    with np.errstate(divide="ignore"):
        centred = np.log(probability * (1 - cutoff)) - np.log((1 - probability) * cutoff)
    clipped: Array = centred.clip(-limit, limit)
    return clipped


def as_probability(log_odds: Array, cutoff: float) -> Array:
    """The reverse of `log_odds`, rounded so that it is the same alone and in a batch."""
    odds = np.exp(log_odds) * (cutoff / (1 - cutoff))
    probability: Array = (odds / (1 + odds)).round(9)
    return probability
