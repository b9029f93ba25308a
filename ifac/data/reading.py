"""Reads a table from CSV, TSV, Parquet, JSON Lines or xlsx: the one reader of users' data.

Text stays text, so that `None`, `NA` and `007` are not lost. Each frame's index is the row's number
as an editor or a spreadsheet shows it.
"""

import csv
import glob
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import duckdb
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ifac.core.errors import IfacError, listed
from ifac.core.values import Spellings, text
from ifac.data.encoding.series import LOCAL_NUMBERS, select

CHUNK_ROWS = 65_536
CHUNK_BYTES = 4 << 20
#: The header is looked for in this many rows from the top.
TITLE_ROWS = 30
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    csv.Error,
    pa.ArrowException,
    duckdb.Error,
    # A damaged workbook raises one of these.
    KeyError,
    BadZipFile,
    zlib.error,
    ParseError,
)


def read_table(path: Path, names: Sequence[str], *, others: bool = False) -> pd.DataFrame:
    """The named columns of a whole file, or with `others` all of them. See `read_chunks`."""
    chunks = list(read_chunks(path, names, others=others))
    return pd.concat(chunks) if len(chunks) > 1 else chunks[0]


def read_chunks(
    path: Path, names: Sequence[str], optional: Sequence[str] = (), *, others: bool = False
) -> Iterator[pd.DataFrame]:
    """The named columns, a bounded number of rows at a time, and at least one frame.

    With `others`, all columns come as the file names them, and `names` only locate the header.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise IfacError(f"{path}: the name must end in one of {listed(_READERS)}")
    if not path.is_file():
        raise IfacError(f"{path}: no such file")
    try:
        if not path.stat().st_size:
            raise IfacError("the file is empty")
        last = pd.DataFrame()
        for frame in _READERS[suffix](path, [*names, *optional]):
            chosen = select(frame, names, optional)
            yield frame if others else chosen
            last = frame.tail(1) if len(frame) else last
        _refuse_totals(last)
    except _READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, UnicodeError) or re.search("invalid (utf8|unicode)", str(error), re.I):
            cause = "it is not UTF-8 text; save it with the UTF-8 encoding"
        raise IfacError(f"{path}: {cause}") from None


def _compression(path: Path) -> str | None:
    return "gzip" if path.suffix.lower() == ".gz" else None


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=_compression(path))


def _delimited(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    with _open(path) as stream:
        lines = list(islice(io.TextIOWrapper(stream, "utf-8-sig"), 10 * TITLE_ROWS))
    delimiter = _delimiter(path)
    at, header = _header(list(islice(csv.reader(lines, delimiter=delimiter), TITLE_ROWS)), names)
    width = len(header)
    skipped: list[int] = []
    ragged: list[str] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            skipped.append(row.number)
            return "skip"
        count = row.actual_columns
        hint = f"; a value with {delimiter!r} in it needs quotes" if count > width else ""
        ragged.append(f"row {row.number} has {count} fields, and the header {width}{hint}")
        return "error"

    columns = list(map(str, range(width)))
    reading = pyarrow.csv.ReadOptions(
        column_names=columns, skip_rows_after_names=at, block_size=CHUNK_BYTES, use_threads=False
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged,
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(columns, pa.string()), null_values=[""], strings_can_be_null=True
    )

    start = at + 1
    try:
        with _open(path) as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                numbers = np.arange(start, start + len(batch) + len(skipped))
                numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                grid = batch.to_pandas(types_mapper=pd.ArrowDtype).set_axis(numbers)
                grid.attrs[LOCAL_NUMBERS] = delimiter == ";"
                if len(batch):
                    # The header is read too, so that a file of no rows still gives a frame.
                    yield _with_header(header, grid.iloc[1:] if start == at + 1 else grid)
                    start = numbers[-1] + 1
    except pa.ArrowInvalid:
        if ragged:
            raise IfacError(ragged[0]) from None
        raise


def _delimiter(path: Path) -> str:
    if path.name.lower().endswith((".tsv", ".tsv.gz")):
        return "\t"
    # Short rows are padded, so that a title or a blank row does not count against a delimiter.
    query = """select Delimiter from sniff_csv(?, compression = ?, sample_size = 2048,
               all_varchar = true, header = false, quote = '"', escape = '"', comment = '',
               null_padding = true, strict_mode = false, parallel = false)"""
    with duckdb.connect() as db:
        file = [glob.escape(str(path.resolve())), _compression(path) or "none"]
        ((delimiter,),) = db.execute(query, file).fetchall()
    return str(delimiter)


def _workbook(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The first of the sheets that have most of the names. Unlike pandas, keeps `#DIV/0!`."""
    import openpyxl  # type: ignore[import-untyped]

    def rows(sheet: Any) -> Iterator[list[Any]]:
        # Some programs state a wrong size.
        sheet.reset_dimensions()
        return map(list, sheet.iter_rows(values_only=True))

    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        tops = [list(islice(rows(sheet), TITLE_ROWS)) for sheet in book.worksheets]
        chosen = np.argmax([max(_matches(top, names), default=-1) for top in tops])
        at, header = _header(tops[chosen], names)
        grid = pd.DataFrame(rows(book.worksheets[chosen]), dtype=object)
    grid.attrs[LOCAL_NUMBERS] = True
    header += [""] * (grid.shape[1] - len(header))
    yield _with_header(header, grid.set_axis(grid.index + 1).iloc[at + 1 :])


def _matches(rows: list[list[Any]], names: Sequence[str]) -> list[int]:
    """How many of the names each row has."""
    wanted = Spellings.of(name.strip() for name in names)
    return [len(set(map(wanted.find, row)) - {None}) for row in rows]


def _header(top: list[list[Any]], names: Sequence[str]) -> tuple[int, list[str]]:
    """The first of the rows that have most of the names, or else most cells: place and cells."""
    rows = [[text(cell) or "" for cell in row] for row in top]
    if not any(map(any, rows)):
        raise IfacError("the file is empty")
    found = _matches(rows, names)
    at = int(np.argmax(found if any(found) else [sum(map(bool, row)) for row in rows]))
    return at, rows[at]


def _refuse_totals(last: pd.DataFrame) -> None:
    """A spreadsheet's last row of sums would pass for a person."""
    for number, row in last.iterrows():
        first, *rest = [str(cell).strip() for cell in row.dropna()] or [""]
        sums = all(re.fullmatch(r"[-\d.,\s]*", cell) for cell in rest)
        if sums and row.isna().any() and re.fullmatch("(grand )?totals?:?|sum", first, re.I):
            raise IfacError(f"row {number} holds totals, not a person; delete it")


def _with_header(header: list[str], grid: pd.DataFrame) -> pd.DataFrame:
    """The grid under the header's names, without its blank rows."""
    blank = np.arange(len(grid))
    for _, cells in grid.items():
        if len(blank):
            cells = cells.iloc[blank] if len(blank) < len(grid) else cells
            cells = cells.astype("string") if cells.dtype == object else cells
            blank = blank[(cells.str.strip() == "").to_numpy(bool, na_value=True)]
    return (grid.drop(grid.index[blank]) if len(blank) else grid).set_axis(header, axis=1)


def _parquet(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        empty = [] if file.metadata.num_rows else [file.schema_arrow.empty_table()]
        start = 1
        for batch in chain(empty, file.iter_batches(CHUNK_ROWS)):
            frame = batch.to_pandas(ignore_metadata=True, types_mapper=_arrow_backed)
            yield frame.set_axis(pd.RangeIndex(start, start + len(frame)))
            start += len(frame)


def _arrow_backed(kind: pa.DataType) -> pd.ArrowDtype | None:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def _json_lines(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    decoder = msgspec.json.Decoder(dict[str, Any])
    wanted = Spellings({name.strip(): name for name in names})
    # Writers leave out keys whose value is null, so a column may skip whole chunks.
    known: dict[str, None] = {}
    with _open(path) as stream:
        lines = enumerate(io.TextIOWrapper(stream, "utf-8-sig"), 1)
        while chunk := list(islice(lines, CHUNK_ROWS // 4)):
            records = {}
            for number, line in chunk:
                try:
                    if line.strip():
                        records[number] = decoder.decode(line)
                except (msgspec.DecodeError, RecursionError) as error:
                    raise IfacError(f"row {number} is not a JSON object: {error}") from None
            frame = pd.DataFrame(list(records.values()), list(records), dtype=object)
            present = dict.fromkeys(filter(None, map(wanted.find, frame.columns)))
            yield frame.assign(**{name: None for name in known if name not in present})
            known |= present


_READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".xlsx": _workbook,
}
