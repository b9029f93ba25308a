"""Opens the user's own model, and scores a table with a base model. `fit` and `audit` share it."""

import numpy as np
import pandas as pd

from ifac.base_model.class_mapping import scored_label
from ifac.base_model.convert.supplied_model import convert_supplied
from ifac.base_model.model_files import read_model_file
from ifac.base_model.runtime import BaseModel, External, Graph
from ifac.core.arrays import Array, blocks, in_parallel
from ifac.core.errors import IfacError
from ifac.core.spec import Spec
from ifac.data.encoding.column import Column
from ifac.data.encoding.schema import NOTHING, Rows, Schema
from ifac.data.encoding.series import encode_series, raise_first_error
from ifac.model.checks import BLOCK, predict


def checked_scores(frame: pd.DataFrame, spec: Spec) -> Array | None:
    """The values of the spec's `model.check_column`, if it has one."""
    if (name := spec.model.check_column) is None:
        return None
    values, errors = encode_series(Column(name, "numeric", (), spec.missing), frame[name])
    raise_first_error(errors, frame.index)
    if ((values < 0) | (values > 1)).any():
        raise IfacError(f"model.check_column, {name!r}, must hold probabilities from 0 to 1")
    return values


def own_model(
    rows: Rows, checked: Array | None, schema: Schema, spec: Spec, notes: list[str]
) -> tuple[BaseModel, Spec]:
    """The user's file or column of scores as a base model, and the spec with its own cutoff."""
    if spec.model.kind == "file" and spec.model.path:
        try:
            model = read_model_file(spec.model.path)
            return convert_supplied(model, rows, schema, spec, notes, checked)
        except IfacError as error:
            raise IfacError(f"{spec.model.path}: {error}") from None
    scores_unfavourable = scored_label(schema, spec.model.score_label) == 0
    return BaseModel(External(reversed=scores_unfavourable), Graph(b"")), spec


def score_rows(rows: Rows, base: BaseModel, schema: Schema, spec: Spec) -> Array:
    """The base model's probability for each row, or NaN if it has an unseen value."""

    def score_block(block: slice) -> Array:
        part = rows.take(block)
        known = base.unseen_in(part, schema, schema.group_of(part)) == NOTHING
        return predict(part, known, base, schema, spec.model)

    return np.concatenate(list(in_parallel(score_block, blocks(len(rows), BLOCK))))
