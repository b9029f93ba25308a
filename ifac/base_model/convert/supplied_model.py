"""Turns a model that the user fitted into a base model. A new format gets its converter here."""

import warnings
from typing import Any

import numpy as np
import onnx
import xgboost

from ifac.base_model.class_mapping import second_is_favourable
from ifac.base_model.convert.alignment import Aligner, ConvertedModel
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_model import convert_graph
from ifac.base_model.convert.sklearn_model import convert_estimator
from ifac.base_model.convert.verification import SAMPLE, mismatches, verify
from ifac.base_model.convert.xgboost_settings import as_called
from ifac.base_model.own_cutoff import refuse_other_predictions, states_cutoff, with_own_cutoff
from ifac.base_model.runtime import BaseModel, Supplied
from ifac.core.arrays import Array, blocks
from ifac.core.errors import IfacError, listed
from ifac.core.spec import XGBOOST_KEYS, Spec
from ifac.data.encoding.schema import Rows, Schema


def convert_supplied(
    model: Any, rows: Rows, schema: Schema, spec: Spec, notes: list[str], own: Array | None = None
) -> tuple[BaseModel, Spec]:
    """A user's model as a verified base model, and the spec with that model's own cutoff.

    It is tried on a sample of `rows`, and must give the probabilities in `own` for all of them.
    What the user should know is added to `notes`. Raises `IfacError` if it does not fit the spec,
    or `ConversionError` if it cannot be stored.
    """
    sample = slice(None, None, len(rows) // SAMPLE + 1)
    aligner = Aligner(schema, spec, rows.take(sample), [], None if own is None else own[sample])
    try:
        with warnings.catch_warnings(action="ignore"):
            base, with_cutoff = _verified(model, aligner)
    except IfacError:
        raise
    except Exception as error:
        # Converters and runtimes raise errors of many kinds, with no common base.
        raise ConversionError(error) from error
    if own is not None:
        _check_against(own, rows, base, model, aligner)
    # Each member of an ensemble makes the same remarks.
    notes += dict.fromkeys(aligner.notes)
    return base, with_cutoff


def _verified(model: Any, aligner: Aligner) -> tuple[BaseModel, Spec]:
    schema, spec = aligner.schema, aligner.spec
    converted = _convert(model, aligner)
    second = second_is_favourable(converted.classes, schema, spec.model.score_label)
    tensors = verify(converted, aligner)
    base = BaseModel(Supplied(tensors, converted.output, reversed=not second), converted.graph)
    _note_inputs(base.inputs, aligner)
    settings = with_own_cutoff(spec.model, model, second, aligner.notes)
    if converted.predicts_second and not states_cutoff(spec.model):
        rows = aligner.usable_rows(tensors)
        favourable = converted.predicts_second(rows) == second
        probability = base.probability(rows, schema, settings)
        refuse_other_predictions(favourable, probability, settings.cutoff)
    return base, spec.model_copy(update={"model": settings})


def _convert(model: Any, aligner: Aligner) -> ConvertedModel:
    if _is_xgboost(model):
        classifier, sparse = as_called(model, aligner)
        return convert_estimator(classifier, aligner, sparse=sparse)
    if stated := [key for key in XGBOOST_KEYS if getattr(aligner.spec.model, key) is not None]:
        raise IfacError(f"model.{stated[0]} is only for an XGBoost model that is in no pipeline")
    if isinstance(model, onnx.ModelProto):
        return convert_graph(model, aligner)
    return convert_estimator(model, aligner)


def _is_xgboost(model: Any) -> bool:
    return isinstance(model, xgboost.Booster | xgboost.XGBClassifier)


def _note_inputs(read: list[int], aligner: Aligner) -> None:
    sensitive = [column.name for at, column in enumerate(aligner.schema.sensitive) if at in read]
    if sensitive and not aligner.spec.model.use_sensitive:
        aligner.notes.append(
            f"Your model reads the sensitive {listed(sensitive)}, and is given them."
        )
    numeric = (c for at, c in enumerate(aligner.schema.columns) if at in read and not c.categorical)
    if aligner.own is None and (marked := {n for c in numeric for n in c.marked_numbers}):
        aligner.notes.append(
            f"Your model is given NaN for {listed(sorted(marked))}, which the spec lists under "
            "`missing`. If it was trained on such a number as it stands, take it off that list."
        )


def _check_against(own: Array, rows: Rows, base: BaseModel, model: Any, aligner: Aligner) -> None:
    """Raises `IfacError` unless the base model gives the owner's own probabilities."""
    schema, settings = aligner.schema, aligner.spec.model
    usable = base.can_score(rows, schema) & ~np.isnan(own)
    column = f"model.check_column, {settings.check_column!r}," if settings.check_column else "it"
    if not usable.any():
        raise IfacError(f"{column} is empty for every row that the model can take")
    rows, own = rows.take(usable), own[usable]
    parts = (rows.take(block) for block in blocks(len(rows), 8192))
    ours = np.concatenate([base.probability(part, schema, settings) for part in parts])
    if not (wrong := mismatches(ours, own)).any():
        return
    if not settings.check_column:
        raise ConversionError(f"its probabilities would be off for {wrong.mean():.1%} of the rows")
    causes = ["the column comes from another version of the model, or is calibrated afterwards"]
    if any(each.marked_numbers for each in schema.columns):
        causes.insert(0, "the model takes a number under the spec's `missing` as it stands")
    if settings.columns:
        causes.insert(0, "model.columns is in another order than its inputs")
    if _is_xgboost(model):
        causes.insert(0, "model.missing_value, model.sparse or model.trees is not as you call it")
    raise IfacError(
        f"it does not reproduce {column} on {wrong.sum():,} of {len(own):,} rows. Likely causes: "
        f"{'; '.join(causes)}; or you change the values before the model gets them"
    )
