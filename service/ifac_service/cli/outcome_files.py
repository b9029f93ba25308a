"""Loads true labels from a user's file."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import pandas as pd

from ifac.core.arrays import blocks
from ifac.core.errors import IfacError
from ifac.data.reading import read_chunks
from ifac.model.results import as_text
from ifac_service.cli.dates import DateOrder, parse_date
from ifac_service.domain.records import Outcome
from ifac_service.store.outcomes import record_outcomes
from ifac_service.store.store import Store


def load_outcomes(
    store: Store, path: Path, order: DateOrder | None
) -> Iterator[tuple[int, list[str]]]:
    """For each commit, the number recorded and the errors. A row without an outcome is skipped."""
    for frame in read_chunks(path, ["outcome"], ["decision_id", "id", "observed_at"]):
        # A job's result has both, and there `id` is the user's own.
        name = "decision_id" if "decision_id" in frame else "id"
        if name not in frame:
            raise IfacError(f"{path}: no column 'decision_id' or 'id'")
        for block in blocks(len(frame), 500):
            outcomes, errors = _read(frame.iloc[block], name, order)
            receipt = record_outcomes(store, outcomes, None)
            errors += [f"id {each.id!r}: {each.error.detail}" for each in receipt.rejected]
            yield receipt.recorded, errors


def _read(
    frame: pd.DataFrame, name: str, order: DateOrder | None
) -> tuple[list[Outcome], list[str]]:
    frame = frame.reindex(columns=[name, "outcome", "observed_at"])
    columns = (as_text(cells).to_pylist() for _, cells in frame.items())
    outcomes, errors = [], []
    for row, id, outcome, observed in zip(frame.index, *columns, strict=True):
        if not outcome:
            continue
        try:
            moment = parse_date(observed, order) if observed else None
            outcomes.append(
                msgspec.convert({"id": id, "outcome": outcome, "observed_at": moment}, Outcome)
            )
        except msgspec.ValidationError:
            errors.append(f"row {row}, column {name!r}: this is not a decision's id")
        except ValueError as error:
            errors.append(f"row {row}, column 'observed_at': {observed[:60]!r} {error}")
    return outcomes, errors
