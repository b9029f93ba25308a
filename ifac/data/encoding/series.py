"""A whole pandas column at once, with the result that `Column.encode` gives value by value."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.core.arrays import Array
from ifac.core.errors import BadValue, IfacError, listed
from ifac.core.numbers import LARGEST, PLAIN, QUOTED, UNCLEAR_POINT, NumberFormat
from ifac.core.values import Spellings, fold
from ifac.data.encoding.column import Column

Errors = dict[int, BadValue]
#: The key under which a frame's `attrs` hold the `NumberFormat` of the file that it came from.
NUMBER_FORMAT = "number_format"


def select(frame: pd.DataFrame, names: Iterable[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns under these names, however the table spells or orders them."""
    frame = with_named_index(frame)
    found = locate(list(frame.columns), names, optional)
    return frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each named level of its index as a column too, unless one has that name."""
    names = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    levels = {name: frame.index.get_level_values(name).array for name in names}
    return frame.assign(**levels) if levels else frame


def locate(header: list[Any], names: Iterable[str], optional: Sequence[str] = ()) -> dict[str, int]:
    """Where each name stands in the header."""
    names = list(names)
    wanted = Spellings({name.strip(): name for name in [*names, *optional]})
    places: dict[str, list[int]] = {}
    for position, cell in enumerate(header):
        if (name := wanted.find(cell)) is not None:
            places.setdefault(name, []).append(position)
    if absent := [name for name in names if name not in places]:
        raise no_such_column(absent, header)
    found = {}
    for name in [*names, *(name for name in optional if name in places)]:
        exact = [at for at in places[name] if str(header[at]).strip() == name.strip()]
        if len(candidates := exact or places[name]) > 1:
            numbers = " and ".join(str(at + 1) for at in candidates)
            raise IfacError(f"duplicate header {name!r}, in columns {numbers}: rename or drop one")
        found[name] = candidates[0]
    return found


def no_such_column(absent: Sequence[str], header: Sequence[Any]) -> IfacError:
    """The error for names that a table lacks, with the column that the first may stand for."""
    columns = {fold(str(cell)): cell for cell in header}
    near = get_close_matches(fold(absent[0]), columns, 1, 0.75)
    hint = f". If {columns[near[0]]!r} is {absent[0]!r}, rename it" if near else ""
    return IfacError(f"no column {listed(absent)}; the columns are {listed(header, 40)}{hint}")


def factorize(series: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's position in a list of the distinct values, which ends with None for missing."""
    nested = pa.types.is_nested(_arrow_type(series))
    uniform = ("string", "integer", "floating", "boolean")
    # Python holds True and 1 for equal, and cannot hash a list.
    if nested or (series.dtype == object and pd.api.types.infer_dtype(series) not in uniform):
        positions = np.where(series.isna(), len(series), np.arange(len(series)))
        return positions, [*series.tolist(), None]
    codes, values = pd.factorize(series)
    # tolist() would turn the 32-bit 0.1 into 0.10000000149.
    single = getattr(values.dtype, "numpy_dtype", values.dtype) == np.float32
    distinct = list(values.to_numpy(np.float32)) if single else values.tolist()
    return np.where(codes < 0, len(values), codes), [*distinct, None]


def encode_series(column: Column, series: pd.Series) -> tuple[Array, Errors]:
    """The encoded values, and the error at each position whose value is bad (its value is 0)."""
    format = series.attrs.get(NUMBER_FORMAT, QUOTED)
    if column.categorical:
        return _by_value(column, series, format)
    values = _plain_numbers(series, format)
    low, high = (0, 1) if column.kind == "probability" else (-LARGEST, LARGEST)
    plain = (values >= low) & (values <= high) & ~np.isin(values, list(column.marked_numbers))
    rest = np.flatnonzero(~plain)
    values[rest], errors = _by_value(column, series.iloc[rest], format)
    return values, {int(rest[at]): error for at, error in errors.items()}


def _by_value(column: Column, series: pd.Series, format: NumberFormat) -> tuple[Array, Errors]:
    codes, distinct = factorize(series)
    table = np.zeros(len(distinct))
    bad: Errors = {}
    for code, value in enumerate(distinct):
        try:
            table[code] = column.encode(value, format)
        except BadValue as error:
            bad[code] = error.with_traceback(None)
    rows = np.flatnonzero(np.isin(codes, list(bad))).tolist() if bad else []
    return table[codes], {row: bad[codes[row]] for row in rows}


def _plain_numbers(series: pd.Series, format: NumberFormat) -> Array:
    """The values that need no interpreting, and NaN for the others."""
    if series.dtype == object:
        series = series.infer_objects()
    if series.dtype.kind == "f" and series.dtype.itemsize == 4:  # type: ignore[union-attr]
        # By way of its shortest text, or the 32-bit 0.1 would be 0.10000000149, past a bin's edge.
        return _as_floats(pa.array(series).cast(pa.string()))
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan, copy=True)
    if pa.types.is_decimal(_arrow_type(series)):
        return _as_floats(pa.array(series).cast(pa.string()))
    if series.dtype == object or not pd.api.types.is_string_dtype(series.dtype):
        return np.full(len(series), np.nan)
    cells = pa.array(series)
    if format.if_point != ".":
        doubtful = r".*\..*" if format.mark == "," else rf"\s*{UNCLEAR_POINT}\s*"
        cells = pc.if_else(_matches(cells, doubtful), None, cells)
    if format.if_comma == ",":
        with_point = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(_matches(cells, "-?[0-9]+,[0-9]+"), with_point, cells)
    try:
        return _as_floats(cells)
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
        return _as_floats(pc.if_else(_matches(cells, PLAIN), cells, None))


def _as_floats(cells: pa.Array) -> Array:
    return np.array(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"(?s)^(?:{pattern})$")


def _arrow_type(series: pd.Series) -> pa.DataType:
    return getattr(series.dtype, "pyarrow_dtype", pa.null())


def raise_first_error(errors: Errors, index: pd.Index) -> None:
    """Raises the first of the errors, if there is any, with its row."""
    if errors:
        first = min(errors)
        more = f" ({len(errors) - 1:,} more rows are bad)" if len(errors) > 1 else ""
        raise IfacError(f"row {index[first]}, {errors[first]}{more}")
