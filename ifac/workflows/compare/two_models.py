"""Compares two models on a file of any size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ifac.core.arrays import in_parallel
from ifac.core.numbers import DecimalMark
from ifac.data.demographics import Demographics
from ifac.data.exports import read_people
from ifac.model.model import Model
from ifac.workflows.compare.changes import Changes, Pairs, count_changes, refuse_other_labels
from ifac.workflows.membership import Grouper, key_columns, keys_in
from ifac.workflows.progress import RowProgress, no_progress
from ifac.workflows.score import row_errors


def compare_on_file(
    old: Model,
    new: Model,
    source: Path,
    demographics: Demographics | None = None,
    progress: RowProgress = no_progress,
    decimal: DecimalMark | None = None,
) -> Changes:
    """People are grouped by the new model's sensitive columns. Demographics decide nothing."""
    refuse_other_labels(old, new)
    names = list(dict.fromkeys(old.schema.names + new.schema.names))
    joined = [name for name in names if demographics and name in demographics.columns]
    unread = [
        n
        for n in joined
        if all(n in m.optional_columns or n not in m.schema.names for m in (old, new))
    ]
    optional = [*unread, *(key_columns(new.spec) if demographics else [])]
    needed = [name for name in names if name not in unread]
    frames = read_people(source, needed, optional, aliases=new.spec.export_aliases, decimal=decimal)

    def decide(frame: pd.DataFrame) -> Pairs:
        frame = frame.assign(**{name: None for name in unread if name not in frame})
        (before, bad), (after, more) = (model.schema.encode_frame(frame) for model in (old, new))
        errors = row_errors(frame, bad | more)
        good = np.delete(np.arange(len(frame)), list(errors))
        frame = frame.iloc[good]
        keys = keys_in(frame, new.spec) if demographics else {}
        decisions = old.decide_rows(before.take(good)), new.decide_rows(after.take(good))
        return Pairs(frame, keys, *decisions, len(errors), errors[min(errors)] if errors else None)

    def chunks() -> Iterator[Pairs]:
        done = 0
        for pairs in in_parallel(decide, frames):
            yield pairs
            progress(done := done + len(pairs.frame) + pairs.skipped)

    return count_changes(
        chunks(), Grouper(new.spec, new.schema.sensitive, demographics), [old], new
    )
