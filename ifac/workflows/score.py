"""Scores a file of any size in bounded memory, on all cores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ifac.core.arrays import Array, blocks, in_parallel
from ifac.core.errors import BadValue
from ifac.core.numbers import DecimalMark
from ifac.core.stages import Grouping, Stage
from ifac.data.encoding.schema import NOTHING
from ifac.data.reading import read_chunks
from ifac.data.writing import format_of, write_tables
from ifac.model.model import Model
from ifac.model.results import as_report, as_text, with_reasons
from ifac.policy.thresholds import Decisions, Reason
from ifac.workflows.progress import RowProgress, no_progress
from ifac.workflows.unseen import Unseen, find_unseen, merge_unseen

#: `followed` is the final stage if reviewers follow every recommendation.
STAGES = ("base", "automated", "followed")


@dataclass(frozen=True)
class Summary:
    """What became of a file's rows, with each group's rates before and after the policy."""

    rows: int
    failed: int
    first_error: str | None
    #: What `stages_of` gives.
    stages: dict[str, Stage]
    unseen: list[Unseen]


@dataclass(frozen=True)
class Totals:
    """The counts behind a `Summary`, which can be added up."""

    rows: int
    failed: int
    first_error: str | None
    #: The sum of `stage_tallies`.
    tallies: Array
    unseen: list[Unseen]

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.rows + other.rows,
            self.failed + other.failed,
            self.first_error or other.first_error,
            self.tallies + other.tallies,
            merge_unseen(self.unseen + other.unseen),
        )

    def summary(self, grouping: Grouping) -> Summary:
        """The counts as rates. `grouping` is that of the model's schema."""
        stages = stages_of(grouping, self.tallies)
        return Summary(self.rows, self.failed, self.first_error, stages, self.unseen)


NO_ROWS = Totals(0, 0, None, np.zeros((), np.int64), [])


def score_file(
    model: Model,
    source: Path,
    out: Path,
    progress: RowProgress = no_progress,
    decimal: DecimalMark | None = None,
    *,
    reasons: bool = False,
) -> Totals:
    """Writes a row for each row of `source`. `progress` is told the number done so far."""
    frames = read_chunks(source, columns_to_score(model), decimal=decimal)
    return score_frames(model, frames, out, progress, reasons=reasons)


def score_frames(
    model: Model,
    frames: Iterable[pd.DataFrame],
    out: Path,
    progress: RowProgress = no_progress,
    first_row: int = 0,
    *,
    reasons: bool = False,
) -> Totals:
    """Like `score_file`, for a table's chunks. Rows without ids are numbered from `first_row`."""
    explained = format_of(out) == "jsonl"
    totals = NO_ROWS
    if reasons:
        # A row then takes a thousand times as long, and all cores must still get some.
        frames = (frame.iloc[block] for frame in frames for block in blocks(len(frame), 512))

    def numbered() -> Iterator[tuple[pd.DataFrame, int]]:
        start = first_row
        for frame in frames:
            yield frame, start
            start += len(frame)

    def tables() -> Iterator[pa.Table]:
        nonlocal totals
        scored = in_parallel(lambda each: _score(model, *each, explained, reasons), numbered())
        for table, more in scored:
            totals += more
            progress(totals.rows)
            yield table

    write_tables(tables(), out)
    return totals


def columns_to_score(model: Model) -> list[str]:
    """The columns that a file must have: the model's inputs, and any `id_column` of the spec."""
    return [*model.schema.names, *filter(None, [model.spec.id_column])]


def row_errors(frame: pd.DataFrame, errors: dict[int, BadValue]) -> dict[int, str]:
    """The message for each bad row, by position. It names the row by its number in the file."""
    return {at: f"row {frame.index[at]}, {error}" for at, error in errors.items()}


def stage_tallies(model: Model, decisions: Decisions, items: Array) -> Array:
    """A `Grouping.tally` for each of `STAGES`. `items` are the rows' `Rows.items`."""
    unlabelled, grouping = np.full(len(decisions), -1), model.schema.grouping
    stages = decisions.prediction, decisions.decision, decisions.followed
    return np.array([grouping.tally(decisions.group, items, each, unlabelled) for each in stages])


def stages_of(grouping: Grouping, tallies: Array) -> dict[str, Stage]:
    """The rates in a sum of `stage_tallies`, by the stage's name."""
    return {
        name: grouping.counts(each).stage() for name, each in zip(STAGES, tallies, strict=False)
    }


def _score(
    model: Model, frame: pd.DataFrame, start: int, explained: bool, reasons: bool
) -> tuple[pa.Table, Totals]:
    rows, bad = model.schema.encode_frame(frame)
    decisions = model.decide_rows(rows)
    if model.spec.id_column:
        ids = as_text(frame[model.spec.id_column])
    else:
        ids = pa.array(np.arange(start, start + len(frame)))
    errors = row_errors(frame, bad)
    good = np.delete(np.arange(len(frame)), list(bad)) if bad else slice(None)
    tallies = stage_tallies(model, decisions.take(good), rows.items[good])
    unscored = np.where(decisions.reason == Reason.unseen_value, decisions.unseen, NOTHING)
    unscored[list(bad)] = NOTHING
    unseen = find_unseen(model.schema, unscored, frame)
    first_error = errors[min(errors)] if errors else None
    totals = Totals(len(frame), len(errors), first_error, tallies, unseen)
    table = as_report(model.explainer, ids, decisions, errors, explained)
    if reasons:
        cells = frame[model.schema.names].to_numpy(object)[good]
        found = model.reasons_for_rows(rows.take(good), cells.tolist(), decisions.take(good))
        table = with_reasons(table, np.arange(len(frame))[good], found, explained)
    return table, totals
