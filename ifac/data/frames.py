"""Brings Arrow's tables and other libraries' frames into the pandas form that IFAC reads."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.core.errors import IfacError
from ifac.core.values import text


def as_pandas(frame: Any) -> pd.DataFrame:
    """A pandas DataFrame, a Polars one or any other Arrow table, in types that encoding takes."""
    if not isinstance(frame, pd.DataFrame):
        return from_arrow(as_arrow(frame))
    result: pd.DataFrame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            plain = from_arrow(pa.table({"cells": frame.iloc[:, at]}))
            result.isetitem(at, plain["cells"].array)
    return result


def as_arrow(frame: Any) -> pa.Table:
    """A table that is not pandas' own. Raises `IfacError` for anything else."""
    if not hasattr(frame, "__arrow_c_stream__") or not hasattr(frame, "columns"):
        raise IfacError(
            "the rows must be a DataFrame (pandas or Polars) with named columns, not "
            + type(frame).__name__
        )
    table = pa.table(frame)
    # Polars numbers its categories with unsigned integers, which pandas does not take.
    kinds = (field.with_type(_signed(field.type)) for field in table.schema)
    return table.cast(pa.schema(kinds))


def _signed(kind: pa.DataType) -> pa.DataType:
    if not pa.types.is_dictionary(kind):
        return kind
    values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
    return pa.dictionary(pa.int32(), values, kind.ordered)


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """The table with every value intact: an integer stays one, even beside nulls."""
    plain = pa.table([_plain(cells) for cells in table.columns], table.column_names)
    frame: pd.DataFrame = plain.to_pandas(types_mapper=_pandas_type)
    return frame


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as text, bytes, numbers, booleans or ordered levels, unless it is nested."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        cells = cells.cast(_signed(kind))
        return cells if kind.ordered else _plain(cells.cast(cells.type.value_type))
    if isinstance(kind, pa.BaseExtensionType):
        # Identifiers, periods and intervals, whose stored form is not how people write them.
        shown = cells.to_pandas() if "pandas" in kind.extension_name else cells.to_pylist()
        return pa.chunked_array([[None if pd.isna(v) else text(v) for v in shown]], pa.string())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        # As text, since Python has no type for the years beyond 9999 that stand for "never".
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return cells.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_null(kind) or pa.types.is_string_view(kind):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(kind) or pa.types.is_fixed_size_binary(kind):
        return cells.cast(pa.large_binary())
    return cells


def _pandas_type(kind: pa.DataType) -> pd.ArrowDtype | None:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
