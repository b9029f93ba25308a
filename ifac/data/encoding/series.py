"""A whole pandas column at once, with the result that `Column.encode` gives value by value."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.core.arrays import Array
from ifac.core.errors import BadValue, IfacError, listed
from ifac.core.values import DECIMAL_COMMA, GROUPED, LARGEST, PLAIN, THOUSANDS, Spellings
from ifac.data.encoding.column import Column

Errors = dict[int, BadValue]
#: The key in a frame's `attrs` that says that its text may have points between thousands.
LOCAL_NUMBERS = "local_numbers"


def select(frame: pd.DataFrame, names: Iterable[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns under these names, however the table spells or orders them."""
    found = locate(list(frame.columns), names, optional)
    return frame.iloc[:, list(found.values())].set_axis(list(found), axis=1)


def locate(header: list[Any], names: Iterable[str], optional: Sequence[str] = ()) -> dict[str, int]:
    """Where each name stands in the header."""
    names = list(names)
    wanted = Spellings({name.strip(): name for name in [*names, *optional]})
    places: dict[str, list[int]] = {}
    for position, cell in enumerate(header):
        if (name := wanted.find(cell)) is not None:
            places.setdefault(name, []).append(position)
    if absent := [name for name in names if name not in places]:
        raise IfacError(f"no column {listed(absent)}; the columns are {listed(header, 40)}")
    found = {}
    for name in [*names, *(name for name in optional if name in places)]:
        exact = [at for at in places[name] if str(header[at]).strip() == name.strip()]
        if len(candidates := exact or places[name]) > 1:
            numbers = " and ".join(str(at + 1) for at in candidates)
            raise IfacError(f"duplicate header {name!r}, in columns {numbers}: rename or drop one")
        found[name] = candidates[0]
    return found


def factorize(series: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's position in a list of the distinct values, which ends with None for missing."""
    nested = pa.types.is_nested(getattr(series.dtype, "pyarrow_dtype", pa.null()))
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
    if column.categorical:
        return _by_value(column, series)
    series, ambiguous = _settle_separators(column, series)
    values = _plain_numbers(series)
    low, high = (0, 1) if column.kind == "probability" else (-LARGEST, LARGEST)
    plain = (values >= low) & (values <= high) & ~np.isin(values, list(column.marked_numbers))
    rest = np.flatnonzero(~plain)
    values[rest], errors = _by_value(column, series.iloc[rest])
    errors = {int(rest[at]): error for at, error in errors.items()}
    return values, errors | ambiguous


def _by_value(column: Column, series: pd.Series) -> tuple[Array, Errors]:
    codes, distinct = factorize(series)
    table = np.zeros(len(distinct))
    bad: Errors = {}
    for code, value in enumerate(distinct):
        try:
            table[code] = column.encode(value)
        except BadValue as error:
            bad[code] = error.with_traceback(None)
    rows = np.flatnonzero(np.isin(codes, list(bad))).tolist() if bad else []
    return table[codes], {row: bad[codes[row]] for row in rows}


def _is_text(series: pd.Series) -> bool:
    return series.dtype != object and pd.api.types.is_string_dtype(series.dtype)


def _plain_numbers(series: pd.Series) -> Array:
    """The values that need no interpreting, and NaN for the others."""
    if series.dtype == object:
        series = series.infer_objects()
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan, copy=True)
    if not _is_text(series):
        return np.full(len(series), np.nan)
    cells = pa.array(series)
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells)
        numbers = pc.if_else(_matches(cells, PLAIN), cells, None).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))


def _matches(cells: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(cells, rf"^\s*(?:{pattern})\s*$").fill_null(False)
    return np.asarray(found)


def _settle_separators(column: Column, series: pd.Series) -> tuple[pd.Series, Errors]:
    """Reads 1,234 and 1.234 as the column's other cells show that they are meant."""
    if series.dtype == object:
        words = np.flatnonzero([isinstance(cell, str) for cell in series.tolist()])
        settled, errors = _settle_separators(column, series.iloc[words].astype("str"))
        series = series.copy()
        series.iloc[words] = settled.to_numpy(object)
        return series, {int(words[at]): error for at, error in errors.items()}
    if not _is_text(series):
        return series, {}
    cells = pa.array(series)
    local = series.attrs.get(LOCAL_NUMBERS)
    if not local and not pc.any(pc.match_substring(cells, ",")).as_py():
        return series, {}
    unclear = _matches(cells, THOUSANDS % "[,.]")
    commas = _matches(cells, DECIMAL_COMMA)
    points = _matches(cells, f"{GROUPED}|{PLAIN}") & ~_matches(cells, "[^,.]*")
    by_comma, by_point = (commas & ~unclear).any(), (points & ~unclear).any()
    if by_comma != by_point:
        settled = series.str.replace("." if by_comma else ",", "").str.replace(",", ".")
        return series.mask(unclear | (commas & by_comma), settled), {}
    # Between semicolons, or typed into a workbook, 52.000 may well be fifty-two thousand.
    cause = (
        "is ambiguous: its separator may mark decimals or thousands. Save the file as CSV with "
        "commas between the fields, decimal points and no thousands separators"
    )
    rows = np.flatnonzero(unclear).tolist() if local else []
    return series, {row: BadValue(column.name, f"{series.iloc[row]!r} {cause}") for row in rows}


def raise_first_error(errors: Errors, index: pd.Index) -> None:
    """Raises the first of the errors, if there is any, with its row."""
    if errors:
        first = min(errors)
        more = f" ({len(errors) - 1:,} more rows are bad)" if len(errors) > 1 else ""
        raise IfacError(f"row {index[first]}, {errors[first]}{more}")
