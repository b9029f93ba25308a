"""Scores a file of any size in bounded memory, on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ifac.arrays import Array, in_parallel
from ifac.errors import BadValue, IfacError
from ifac.files.reading import read_chunks
from ifac.files.writing import format_of, write_tables
from ifac.model import Model
from ifac.rates import tally
from ifac.results import as_report, as_text


@dataclass(frozen=True)
class Totals:
    """What became of some rows."""

    rows: int
    failed: int
    first_error: str | None
    #: A `rates.tally` of the base model's predictions, and one of the decisions.
    tallies: Array

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.rows + other.rows,
            self.failed + other.failed,
            self.first_error or other.first_error,
            self.tallies + other.tallies,
        )


NO_ROWS = Totals(0, 0, None, np.zeros((), np.int64))


def score_file(
    model: Model,
    source: Path,
    out: Path,
    progress: Callable[[int], object] = int,
    *,
    first_row: int = 0,
) -> Totals:
    """Writes a row for each row of `source`. `progress` is told the number done so far."""
    explained = format_of(out) == "jsonl"
    if out.exists() and source.exists() and out.samefile(source):
        raise IfacError(f"{out} is the input; choose another file for the output")
    totals = NO_ROWS

    def numbered() -> Iterator[tuple[pd.DataFrame, int]]:
        start = first_row
        for frame in read_chunks(source, model.schema.names, id_columns(model)):
            yield frame, start
            start += len(frame)

    def tables() -> Iterator[pa.Table]:
        nonlocal totals
        for table, more in in_parallel(lambda each: _score(model, *each, explained), numbered()):
            totals += more
            progress(totals.rows)
            yield table

    write_tables(tables(), out)
    return totals


def id_columns(model: Model) -> list[str]:
    return [model.spec.id_column] if model.spec.id_column else []


def row_errors(frame: pd.DataFrame, errors: dict[int, BadValue]) -> dict[int, str]:
    return {at: f"row {frame.index[at]}, {error}" for at, error in errors.items()}


def _score(
    model: Model, frame: pd.DataFrame, start: int, explained: bool
) -> tuple[pa.Table, Totals]:
    rows, bad = model.schema.encode_frame(frame)
    decisions = model.decide_rows(rows)
    if model.spec.id_column in frame:
        ids = as_text(frame[model.spec.id_column])
    else:
        ids = pa.array(np.arange(start, start + len(frame)))
    errors = row_errors(frame, bad)
    stages = decisions.group, decisions.prediction, decisions.decision
    group, *decided = (np.delete(stage, list(bad)) for stage in stages)
    unlabelled = np.full(len(group), -1)
    tallies = np.array(
        [tally(group, each, unlabelled, len(model.schema.groups)) for each in decided]
    )
    totals = Totals(len(frame), len(errors), errors[min(errors)] if errors else None, tallies)
    return as_report(model, ids, decisions, errors, explained), totals
