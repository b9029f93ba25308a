"""Puts an estimator, as ONNX, into a model that was fitted on its scores."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ifac.base_model.convert.supplied_model import convert_supplied
from ifac.base_model.convert.verification import check_tolerance
from ifac.core.errors import IfacError
from ifac.core.spec import BaseSpec
from ifac.core.values import Label
from ifac.data.encoding.learning import spelled_columns
from ifac.data.encoding.schema import NOTHING
from ifac.model.checks import confidence
from ifac.model.model import Model
from ifac.policy.thresholds import Policy
from ifac.rules.index import RuleIndex


def with_estimator(
    model: Model,
    estimator: Any,
    scored: pd.DataFrame,
    just_passing: pd.DataFrame,
    score_label: Label | None,
    inputs: Sequence[str],
) -> Model:
    """The model with the estimator, as ONNX, in place of its column of scores.

    `scored` holds some rows with the estimator's own scores, `just_passing` those that reasons are
    measured against, and `inputs` names the columns that it is given, in order. Raises `IfacError`
    if the estimator cannot be converted, or if the result does not give those scores.
    """
    *columns, score = model.schema.columns
    cutoff = model.spec.model.cutoff
    settings = BaseSpec(
        kind="file",
        path=Path("base.onnx"),
        use_sensitive=True,
        cutoff=cutoff,
        cutoff_inclusive=model.spec.model.cutoff_inclusive,
        columns=tuple(inputs),
        score_label=score_label,
    )
    spec = model.spec.model_copy(update={"model": settings})
    schema = replace(model.schema, columns=tuple(columns), spelled=spelled_columns(columns, spec))
    rows, _ = schema.encode_frame(scored)
    notes: list[str] = []
    try:
        own = scored[score.name].to_numpy()
        base, _ = convert_supplied(estimator, rows, schema, spec, notes, own)
        known = base.unseen_in(rows, schema, schema.group_of(rows)) == NOTHING
        ours, theirs = base.probability(rows.take(known), schema, settings), own[known]
        check_tolerance(ours, theirs)
    except IfacError as error:
        raise IfacError(
            f"{getattr(error, 'cause', error)}. With save(path, external=True) the folder holds "
            f"all but the estimator, and each row brings its probability in {score.name!r}"
        ) from None
    for note in notes:
        warnings.warn(note, stacklevel=3)
    drift = np.abs(confidence(ours, cutoff) - confidence(theirs, cutoff)).max()
    index = RuleIndex.build(model.checks.index.entries, schema, model.checks.index.exempt)
    baseline = replace(model.baseline, items=model.baseline.items[: schema.offsets[-1]])
    checks = replace(model.checks, spec=spec, schema=schema, base=base, index=index)
    policy = _lowered(model.policy, 2 * float(drift))
    return Model(checks, policy, baseline, schema.encode_frame(just_passing)[0])


def _lowered(policy: Policy, margin: float) -> Policy:
    """The policy with its thresholds lowered by `margin`.

    Thresholds sit exactly on observed confidences. In 32 bits, those rows could fall just below
    them and get another decision.
    """

    def lower(value: Any) -> Any:
        return value if value is None else max(0.5, value - margin)

    return replace(
        policy,
        thresholds=tuple(
            replace(
                each,
                keep_from=(lower(each.keep_from[0]), lower(each.keep_from[1])),
                flip_below=lower(each.flip_below),
            )
            for each in policy.thresholds
        ),
    )
