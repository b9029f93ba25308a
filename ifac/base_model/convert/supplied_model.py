"""Turns a model that the user fitted into a base model. A new format gets its converter here."""

import warnings
from collections.abc import Callable
from typing import Any

import onnx
import xgboost

from ifac.base_model.class_mapping import second_is_favourable
from ifac.base_model.convert.alignment import Aligner, ConvertedModel
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_model import convert_graph
from ifac.base_model.convert.sklearn_model import convert_pipeline
from ifac.base_model.convert.verification import SAMPLE, verify
from ifac.base_model.convert.xgboost_model import convert_booster
from ifac.base_model.runtime import BaseModel, Supplied
from ifac.core.errors import IfacError, listed
from ifac.core.spec import Spec
from ifac.data.encoding.schema import Rows, Schema


def convert_supplied(
    model: Any, rows: Rows, schema: Schema, spec: Spec, notes: list[str]
) -> BaseModel:
    """An ONNX graph, an XGBoost classifier or a scikit-learn one, as a verified base model.

    It is tried on a sample of `rows`, and what the user should know is added to `notes`. Raises
    `IfacError` if it does not fit the spec, or `ConversionError` if it cannot be stored.
    """
    stride = len(rows) // SAMPLE + 1
    aligner = Aligner(schema, spec, rows.take(slice(None, None, stride)), notes)
    convert: Callable[[Any, Aligner], ConvertedModel] = convert_pipeline
    if isinstance(model, onnx.ModelProto):
        convert = convert_graph
    elif isinstance(model, xgboost.XGBClassifier):
        convert = convert_booster
    try:
        with warnings.catch_warnings(action="ignore"):
            converted = convert(model, aligner)
            tensors = verify(converted, aligner)
    except IfacError:
        raise
    except Exception as error:
        # Converters and runtimes raise errors of many kinds, with no common base.
        raise ConversionError(error) from error
    read = {source.column for each in tensors for source in each.numbers + each.coded}
    sensitive = [column.name for at, column in enumerate(schema.sensitive) if at in read]
    if sensitive and not spec.model.use_sensitive:
        notes.append(f"Your model reads the sensitive {listed(sensitive)}, and is given them.")
    backwards = not second_is_favourable(converted.classes, schema, spec.model.score_label)
    return BaseModel(Supplied(tensors, converted.output, reversed=backwards), converted.graph)
