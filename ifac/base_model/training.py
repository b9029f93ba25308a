"""Trains a base model of one of the built-in kinds and stores it as ONNX."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.trained_model import convert_trained
from ifac.base_model.convert.verification import check_tolerance
from ifac.base_model.cross_fitting import cross_fit
from ifac.base_model.runtime import BaseModel, Trained, snap_to_cutoff
from ifac.core.arrays import Array, cores
from ifac.core.errors import IfacError, listed
from ifac.core.spec import Spec
from ifac.data.encoding.projection import Projection, ProjectionBuilder
from ifac.data.encoding.schema import Rows, Schema


def train(rows: Rows, labels: Array, schema: Schema, spec: Spec) -> BaseModel:
    """Fits the spec's kind of model on the rows that have a label, and converts it to ONNX.

    Raises `IfacError` if the rows have only one label, `model.params` are invalid, or the converted
    model does not give the fitted one's probabilities.
    """
    rows, labels = rows.take(labels >= 0), labels[labels >= 0]
    projection = _projection(rows, schema, spec)
    matrix = projection.in_blocks(rows)
    estimator, sample = _fit(matrix, labels, spec), slice(1000)
    with _blaming_params(spec):
        base = BaseModel(Trained(projection), convert_trained(estimator, matrix[:1]))
    stored = base.probability(rows.take(sample), schema, spec.model)
    try:
        check_tolerance(stored, estimator.predict_proba(matrix[sample])[:, 1])
    except ConversionError:
        raise IfacError(
            f"a model with the params {listed(spec.model.params)} cannot be stored as ONNX. Drop "
            "them, or score the rows yourself and use model.kind = 'external'"
        ) from None
    return base


def held_out_probability(
    rows: Rows, labels: Array, schema: Schema, spec: Spec, *, every_row: bool = False
) -> Array:
    """What `cross_fit` gives for the spec's kind of model."""
    matrix = _projection(rows.take(labels >= 0), schema, spec).in_blocks(rows)

    def fit_and_predict(training: Array, held_out: Array) -> Array:
        estimator = _fit(matrix[training], labels[training], spec)
        probability = estimator.predict_proba(matrix[held_out])[:, 1].astype(float)
        return snap_to_cutoff(probability, spec.model)

    return cross_fit(fit_and_predict, labels, spec.seed, every_row=every_row)


def _fit(matrix: Array, labels: Array, spec: Spec) -> Any:
    if len(np.unique(labels)) < 2:
        raise IfacError("the training rows need both labels to train a base model on")
    estimator = _estimator(spec, len(matrix))
    with (
        _blaming_params(spec),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return estimator.set_params(**spec.model.params).fit(matrix, labels.astype(np.int64))


@contextmanager
def _blaming_params(spec: Spec) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise IfacError(f"{spec.model.kind} failed; check model.params: {cause}") from error


def xgboost_threads(rows: int) -> int:
    """On few rows OpenMP's threads mostly wait for each other, and for long on a busy machine."""
    return cores() if rows > 50_000 else 1


def _estimator(spec: Spec, count: int) -> Any:
    estimator = {
        "xgboost": XGBClassifier(n_jobs=xgboost_threads(count)),
        # Full-grown trees on millions of rows would pass ONNX's limit of 2 GB.
        "random_forest": RandomForestClassifier(
            n_jobs=cores(), min_samples_leaf=math.ceil(count / 30_000)
        ),
        "neural_network": MLPClassifier(),
        "logistic": LogisticRegression(max_iter=1000),
    }[spec.model.kind]
    # XGBoost would take a misspelt parameter without complaint.
    if unknown := set(spec.model.params) - set(estimator.get_params()):
        raise IfacError(f"spec, model.params: {spec.model.kind} has no {listed(sorted(unknown))}")
    return estimator.set_params(random_state=spec.seed)


def _projection(rows: Rows, schema: Schema, spec: Spec) -> Projection:
    """Categories one-hot, ranks as numbers, and numbers standardised unless trees split them."""
    trees = spec.model.kind in ("xgboost", "random_forest")
    builder = ProjectionBuilder()
    for at, column in enumerate(schema.columns):
        if column.name in spec.sensitive and not spec.model.use_sensitive:
            continue
        seen = np.bincount(rows.items[:, at], minlength=column.size) > 0
        if column.kind == "nominal" or (column.kind == "ordinal" and not trees):
            builder.one_hot(at, seen)
        elif column.kind == "ordinal":
            # The rank of each level, then -1 for the items `missing` and `other`.
            builder.lookup(at, [*range(column.missing), -1, -1])
        elif spec.model.kind == "xgboost":
            builder.scale(at)
        else:
            present = rows.values[rows.items[:, at] != column.missing, at]
            centre, spread = (present.mean(), present.std()) if len(present) else (0, 0)
            builder.scale(at, centre=float(centre), factor=1 / (float(spread) or 1), fill=0.0)
            if seen[column.missing]:
                builder.lookup(at, [item == column.missing for item in range(column.size)])
    return builder.finish()
