"""A job's input as it waits in the database: encoded rows, with what the log will need."""

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.encoding.schema import Rows
from ifac.encoding.series import factorize
from ifac.model import Model
from ifac.results import as_text
from ifac.scoring import row_errors
from ifac.values import text
from service.names import LONGEST

SUBJECT = "subject"
#: The rows of one commit: few enough that a request never waits long for the database.
CHUNK_ROWS = 500
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def prepare(model: Model, frame: pd.DataFrame, first_row: int) -> pa.Table:
    schema = model.schema
    rows, bad = schema.encode_frame(frame)
    errors = row_errors(frame, bad)
    nothing = pa.nulls(len(frame), pa.string())
    row_id = as_text(frame[model.spec.id_column]) if model.spec.id_column in frame else nothing
    subject = (
        as_text(frame[SUBJECT]) if SUBJECT in frame and SUBJECT not in schema.names else row_id
    )
    unfit = pc.or_(*(_unfit(cells) for cells in (row_id, subject)))
    for at in np.flatnonzero(unfit).tolist():
        cause = f"is over {LONGEST} characters or has a control character"
        errors[at] = f"row {frame.index[at]}: its id or subject {cause}"
    cells = [
        _categories(frame[column.name]) if column.categorical else _numbers(rows.values[:, at])
        for at, column in enumerate(schema.columns)
    ]
    features = pc.binary_join_element_wise("[", pc.binary_join_element_wise(*cells, ","), "]", "")
    return pa.table(
        {
            "row": np.arange(first_row, first_row + len(frame)),
            "row_id": pc.if_else(unfit, nothing, row_id),
            "subject": pc.if_else(unfit, nothing, subject),
            "error": pa.array(map(errors.get, range(len(frame))), pa.string())
            if errors
            else nothing,
            "features": features,
            "values": pa.FixedSizeListArray.from_arrays(rows.values.ravel(), len(schema.columns)),
        }
    )


def rows_of(model: Model, table: pa.Table) -> Rows:
    schema = model.schema
    values = table["values"].combine_chunks().flatten().to_numpy().reshape(-1, len(schema.columns))
    if not schema.spelled:
        return schema.rows(values, np.empty((len(values), 0), object))
    cells = [msgspec.json.decode(each) for each in table["features"].to_pylist()]
    return schema.gather(cells, values.tolist())


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_COMPRESSED) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def without_subject(data: bytes, subject: str) -> tuple[bytes, int]:
    """The chunk without the subject's rows, and how many these were."""
    table = unpack(data)
    kept = table.filter(pc.not_equal(table["subject"], subject).fill_null(True))
    return (pack(kept), len(table) - len(kept)) if len(kept) < len(table) else (data, 0)


def _unfit(cells: pa.Array) -> pa.Array:
    control = pc.match_substring_regex(cells, r"[\x00-\x1f]")
    return pc.or_(control, pc.greater(pc.utf8_length(cells), LONGEST)).fill_null(False)


def _categories(series: pd.Series) -> pa.Array:
    """Each cell as JSON."""
    codes, values = factorize(series)
    plain = (v if isinstance(v, str | list | dict | np.ndarray) else text(v) for v in values)
    encoded = [msgspec.json.encode(value, enc_hook=str) for value in plain]
    return pa.array(encoded, pa.string()).take(codes)


def _numbers(values: np.ndarray) -> pa.Array:
    return pa.array(values, from_pandas=True).cast(pa.string()).fill_null("null")
