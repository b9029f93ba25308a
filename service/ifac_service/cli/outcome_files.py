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
    store: Store, path: Path, order: DateOrder | None, job: str | None
) -> Iterator[tuple[int, list[str]]]:
    """For each commit, the number recorded and the errors. A row without an outcome is skipped."""
    spec = store.latest_spec()
    own_id, target = (spec.id_column or "id", spec.target) if spec else ("id", "outcome")
    # A job's result has `decision_id` and `id`, which there is the user's own.
    keys = list(dict.fromkeys(["decision_id", "id", own_id, "subject"]))
    labels = list(dict.fromkeys(["outcome", target]))
    for frame in read_chunks(path, [], [*keys, *labels, "observed_at"]):
        columns = [_first_of(names, frame, path) for names in (keys, labels)]
        for block in blocks(len(frame), 500):
            outcomes, errors = _read(frame.iloc[block], columns, order, job)
            receipt, rows = record_outcomes(store, list(outcomes.values()), None), list(outcomes)
            for each in receipt.rejected:
                outcome = outcomes[row := rows[each.position]]
                errors.append(
                    f"row {row}, {columns[0]} {outcome.id or outcome.subject!r}: "
                    f"{each.error.detail}"
                )
            yield receipt.recorded, errors


def _first_of(names: list[str], frame: pd.DataFrame, path: Path) -> str:
    if (found := next((name for name in names if name in frame), None)) is None:
        raise IfacError(f"{path}: no column {' or '.join(map(repr, names))}")
    return found


def _read(
    frame: pd.DataFrame, names: list[str], order: DateOrder | None, job: str | None
) -> tuple[dict[int, Outcome], list[str]]:
    """By the row's number. `names` are those of the key and of the label."""
    frame = frame.reindex(columns=[*names, "observed_at"])
    columns = (as_text(cells).to_pylist() for _, cells in frame.items())
    field = "subject" if names[0] == "subject" else "id"
    outcomes, errors = {}, []
    for row, key, outcome, observed in zip(frame.index, *columns, strict=True):
        if not outcome:
            continue
        try:
            moment = parse_date(observed, order).isoformat() if observed else None
            fields = {field: key or "", "job": job, "outcome": outcome, "observed_at": moment}
            outcomes[row] = msgspec.convert(fields, Outcome)
        except msgspec.ValidationError:
            errors.append(f"row {row}, column {names[0]!r}: this is not a decision's {field}")
        except ValueError as error:
            errors.append(f"row {row}, column 'observed_at': {observed[:60]!r} {error}")
    return outcomes, errors
