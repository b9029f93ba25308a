"""A job's input as it waits in the database: encoded rows, with what the log will need."""

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.core.arrays import Array
from ifac.core.values import text
from ifac.data.encoding.schema import NOTHING, Rows
from ifac.data.encoding.series import factorize
from ifac.model.model import Model
from ifac.model.results import as_text
from ifac.workflows.score import row_errors
from ifac_service.domain.field_types import MAX_TEXT_LENGTH

SUBJECT = "subject"
#: The rows of one commit: few enough that a request never waits long for the database.
CHUNK_ROWS = 500


def prepare(model: Model, frame: pd.DataFrame, first_row: int) -> tuple[pa.Table, Array]:
    """The rows to store, and for each the column that will make it `unseen_value`, or `NOTHING`.

    A bad row has a message in the column `error`.
    """
    schema = model.schema
    rows, bad = schema.encode_frame(frame)
    errors = row_errors(frame, bad)
    nothing = pa.nulls(len(frame), pa.string())
    row_id = as_text(frame[model.spec.id_column]) if model.spec.id_column else nothing
    has_subject = SUBJECT in frame and SUBJECT not in schema.names
    stated = as_text(frame[SUBJECT]) if has_subject else nothing
    subject = pc.coalesce(stated, row_id)
    unfit = pc.or_(_unfit(row_id), _unfit(subject))
    for at in np.flatnonzero(unfit).tolist():
        cause = f"is over {MAX_TEXT_LENGTH} characters or has a control character"
        errors[at] = f"row {frame.index[at]}: its id or subject {cause}"
    cells = [
        _categories(frame[column.name]) if column.categorical else _numbers(rows.values[:, at])
        for at, column in enumerate(schema.columns)
    ]
    features = pc.binary_join_element_wise("[", pc.binary_join_element_wise(*cells, ","), "]", "")
    messages = pa.array(map(errors.get, range(len(frame))), pa.string()) if errors else nothing
    unseen = model.checks.base.unseen_in(rows, schema, schema.group_of(rows))
    if model.policy.passive:
        unseen[model.checks.base.can_score(rows, schema)] = NOTHING
    unseen[list(errors)] = NOTHING
    table = pa.table(
        {
            "row": np.arange(first_row, first_row + len(frame)),
            "row_id": pc.if_else(unfit, nothing, row_id),
            "subject": pc.if_else(unfit, nothing, subject),
            "error": messages,
            "features": features,
            "values": pa.FixedSizeListArray.from_arrays(rows.values.ravel(), len(schema.columns)),
        }
    )
    return table, unseen


def rows_of(model: Model, table: pa.Table) -> Rows:
    """Stored rows, as the model takes them."""
    schema = model.schema
    values = table["values"].combine_chunks().flatten().to_numpy().reshape(-1, len(schema.columns))
    if not schema.spelled:
        return schema.rows(values, np.empty((len(values), 0), object))
    cells = [msgspec.json.decode(each) for each in table["features"].to_pylist()]
    return schema.gather(cells, values.tolist())


def _unfit(cells: pa.Array) -> pa.Array:
    control = pc.match_substring_regex(cells, r"[\x00-\x1f]")
    return pc.or_(control, pc.greater(pc.utf8_length(cells), MAX_TEXT_LENGTH)).fill_null(False)


def _categories(series: pd.Series) -> pa.Array:
    """Each cell as JSON."""
    codes, values = factorize(series)
    plain = (v if isinstance(v, str | list | dict | np.ndarray) else text(v) for v in values)
    encoded = [msgspec.json.encode(value, enc_hook=str) for value in plain]
    return pa.array(encoded, pa.string()).take(codes)


def _numbers(values: np.ndarray) -> pa.Array:
    return pa.array(values, from_pandas=True).cast(pa.string()).fill_null("null")
