"""Reads a table from CSV, TSV, Parquet, JSON Lines or xlsx: the one reader of users' data.

Text stays text, so that `None`, `NA` and `007` are not lost. Each frame's index is the row's number
as an editor or a spreadsheet shows it.
"""

import io
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError

from ifac.encoding.series import select
from ifac.errors import IfacError, listed
from ifac.values import Spellings, text

CHUNK_ROWS = 65_536
CHUNK_BYTES = 4 << 20
#: The header is looked for in this many rows from the top.
TITLE_ROWS = 30


def read_table(path: Path, names: Sequence[str], *, others: bool = False) -> pd.DataFrame:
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
        for frame in _READERS[suffix](path, [*names, *optional]):
            chosen = select(frame, names, optional)
            yield frame if others else chosen
    except (ValueError, OSError, EOFError, pa.ArrowException, duckdb.Error, CalamineError) as error:
        cause = str(error).strip().splitlines()[0]
        if isinstance(error, UnicodeError) or "utf8" in cause.lower().replace("-", ""):
            cause = "it is not UTF-8 text; save it with the UTF-8 encoding"
        raise IfacError(f"{path}: {cause}") from None


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _delimited(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    delimiter, skip, width = _dialect(path)
    skipped: list[int] = []
    ragged: list[str] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            skipped.append(row.number)
            return "skip"
        ragged.append(f"row {row.number} has {row.actual_columns} fields, and the others {width}")
        return "error"

    columns = [str(at) for at in range(width)]
    reading = pyarrow.csv.ReadOptions(
        column_names=columns, skip_rows=skip, block_size=CHUNK_BYTES, use_threads=False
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

    def grids() -> Iterator[pd.DataFrame]:
        start = skip + 1
        with _open(path) as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                numbers = np.arange(start, start + len(batch) + len(skipped))
                numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                grid = batch.to_pandas(types_mapper=pd.ArrowDtype).set_axis(numbers)
                grid.attrs["delimiter"] = delimiter
                if len(batch):
                    start = numbers[-1] + 1
                    yield grid

    try:
        yield from _under_header(grids(), names)
    except pa.ArrowInvalid:
        if ragged:
            raise IfacError(f"{ragged[0]}; a value with {delimiter!r} in it needs quotes") from None
        raise


def _dialect(path: Path) -> tuple[str, int, int]:
    """The delimiter, the lines above the table and its width, as DuckDB finds them."""
    with _open(path) as stream, tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        lines = islice(io.TextIOWrapper(io.BytesIO(stream.read(1 << 20)), "latin-1"), 200)
        # A copy of the head, as DuckDB would take brackets in the user's path for a pattern.
        head = Path(folder, "head.csv")
        head.write_text("".join(lines), "latin-1")
        query = """select Delimiter, SkipRows, len(Columns) from sniff_csv(?, all_varchar = true,
                   header = false, quote = '"', escape = '"', comment = '', ignore_errors = true)"""
        ((delimiter, skip, width),) = db.execute(query, [str(head)]).fetchall()
    return delimiter, skip, width


def _workbook(path: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    grid = pd.read_excel(path, engine="calamine", header=None, dtype=object, na_filter=False)
    yield from _under_header(iter([grid.set_axis(grid.index + 1)]), names)


def _under_header(grids: Iterator[pd.DataFrame], names: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Takes the top row that has most of the names as the header, and drops blank rows."""
    first = next(grids, pd.DataFrame())
    if first.empty:
        raise IfacError("the file is empty")
    wanted = Spellings.of(name.strip() for name in names)
    top = first.head(TITLE_ROWS).to_numpy(object, na_value="").tolist()
    at = int(np.argmax([len({wanted.find(cell) for cell in row} - {None}) for row in top]))
    header = [text(cell) or "" for cell in top[at]]
    for grid in chain([first.iloc[at + 1 :]], grids):
        blank = np.arange(len(grid))
        for _, cells in grid.items():
            if len(blank):
                cells = cells.iloc[blank] if len(blank) < len(grid) else cells
                spaces = (cells.astype(str) if cells.dtype == object else cells).str.strip() == ""
                blank = blank[spaces.to_numpy(bool, na_value=True)]
        yield (grid.drop(grid.index[blank]) if len(blank) else grid).set_axis(header, axis=1)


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
