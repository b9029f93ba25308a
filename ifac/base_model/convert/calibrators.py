"""Converts the curves of scikit-learn's `CalibratedClassifierCV`."""

from typing import Any

import numpy as np

from ifac.base_model.convert.onnx_builder import OnnxBuilder

#: What temperature scaling adds to a probability before it takes the logarithm.
_EPSILON = 1e-12


def add_calibrator(builder: OnnxBuilder, calibrator: Any, score: str, *, raw: bool) -> str:
    """Adds the calibrated probability. `score` is a `decision_function` if `raw`, else one too."""
    if hasattr(calibrator, "a_"):
        return builder.op("Sigmoid", builder.affine(score, -calibrator.a_, -calibrator.b_))
    if hasattr(calibrator, "beta_"):
        # It takes a raw score `s` for the logits -s and s.
        logits = builder.affine(score, 2.0) if raw else _log_odds(builder, score)
        return builder.op("Sigmoid", builder.affine(logits, float(calibrator.beta_)))
    # An isotonic curve is a sum of ramps, one between each two of its knots.
    x, y = calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float)
    if len(x) == 1:
        return builder.affine(score, 0.0, y[0])
    ramps = builder.affine(builder.affine(score, 1.0, -x[:-1]), 1 / np.diff(x))
    ramps = builder.op("Clip", ramps, builder.constant(0), builder.constant(1))
    return builder.affine(builder.weighted_sum(ramps, np.diff(y)), 1.0, y[0])


def _log_odds(builder: OnnxBuilder, probability: str) -> str:
    # In 32 bits, a unanimous forest's votes add up to a hair more or less than 1.
    unanimous = builder.op("Greater", probability, builder.constant(1 - 1e-6))
    probability = builder.op("Where", unanimous, builder.constant(1), probability)
    second = builder.op("Log", builder.affine(probability, 1.0, _EPSILON))
    first = builder.op("Log", builder.affine(probability, -1.0, 1 + _EPSILON))
    return builder.op("Sub", second, first)
