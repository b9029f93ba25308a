"""Reads CSV and TSV."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.numbers import SEMICOLONS, STATED, TABS
from ifac.data.encoding.series import NUMBER_FORMAT
from ifac.data.formats.header import TITLE_ROWS, Wanted, refuse_totals
from ifac.data.formats.source import CHUNK_BYTES, Source
from ifac.data.frames import from_arrow

#: Each delimiter, with what it says of the numbers between it.
_DELIMITERS = {",": STATED["."], ";": SEMICOLONS, "\t": TABS, "|": TABS}


def read_delimited(source: Source, wanted: Wanted) -> Iterator[pd.DataFrame]:
    """The wanted columns as text, without the title and the blank rows."""
    delimiter, top = _top_rows(source, wanted)
    at, header = wanted.find_header(top)
    names, places = wanted.choose(header)
    last: tuple[int, list[Any]] = 0, []
    for numbers, batch in _batches(source, delimiter, at, len(header)):
        # The header is read too, so that a file of no rows still gives a frame.
        kept = (numbers > at + 1) & ~_blank_rows(batch)
        table = pa.table([batch.column(place) for place in places], names)
        frame = from_arrow(table if kept.all() else table.filter(kept)).set_axis(numbers[kept])
        frame.attrs[NUMBER_FORMAT] = _DELIMITERS[delimiter]
        yield frame
        if kept.any():
            row = np.flatnonzero(kept)[-1]
            last = numbers[row], [cells[row].as_py() for cells in batch.columns]
    refuse_totals(*last)


def _top_rows(source: Source, wanted: Wanted) -> tuple[str, list[list[str]]]:
    """The delimiter that gives the best header, and the first rows as it parts them."""
    lines, size = [], 0
    # A quoted cell can hold line ends, so there may be more lines than rows.
    for _, line in islice(source.lines(), 10 * TITLE_ROWS):
        lines.append(line)
        if (size := size + len(line)) > CHUNK_BYTES:
            break
    tabs = source.suffix == ".tsv"
    tops = {delimiter: _parse(lines, delimiter) for delimiter in ("\t" if tabs else _DELIMITERS)}
    best = max(tops, key=lambda each: max(map(wanted.likeness, tops[each]), default=(0, 0)))
    return best, tops[best]


def _parse(lines: list[str], delimiter: str) -> list[list[str]]:
    """The first rows, up to any with a cell that is too long for a header's."""
    rows: list[list[str]] = []
    try:
        rows.extend(islice(csv.reader(lines, delimiter=delimiter), TITLE_ROWS))
    except csv.Error:
        return rows
    return rows


def _batches(
    source: Source, delimiter: str, skip: int, width: int
) -> Iterator[tuple[Array, pa.RecordBatch]]:
    """The rows after the first `skip`, with their numbers in the file."""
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
        column_names=columns,
        skip_rows_after_names=skip,
        block_size=CHUNK_BYTES,
        use_threads=False,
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
    start = skip + 1
    try:
        with source.open() as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                if len(batch):
                    numbers = np.arange(start, start + len(batch) + len(skipped))
                    numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                    start = int(numbers[-1]) + 1
                    yield numbers, batch
    except pa.ArrowInvalid as error:
        if ragged:
            raise IfacError(ragged[0]) from None
        if "straddl" in str(error):
            limit = CHUNK_BYTES >> 20
            raise IfacError(f"a row is longer than {limit} MiB; is a quote left open?") from None
        raise


def _blank_rows(batch: pa.RecordBatch) -> Array:
    blank = np.ones(len(batch), bool)
    for cells in batch.columns:
        blank &= np.asarray(pc.utf8_is_space(cells).fill_null(True))
        if not blank.any():
            break
    return blank
