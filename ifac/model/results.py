"""Decisions as a table, for DataFrames, files and jobs."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import Spec
from ifac.core.values import Spellings, text
from ifac.data.encoding.schema import Schema
from ifac.data.encoding.series import factorize, select, with_named_index
from ifac.data.frames import as_pandas
from ifac.model.checks import Checks
from ifac.model.explanation import Explainer
from ifac.model.reasons import Reasons
from ifac.policy.thresholds import Decisions, Reason
from ifac.rules.rule import ID_LENGTH

_ACTIONS = pa.array([reason.action for reason in Reason])
_REASONS = pa.array([reason.name for reason in Reason])


def as_table(schema: Schema, decisions: Decisions, bad: Array | None = None) -> pa.Table:
    """The result's columns after `id`. They are all empty in the rows that are `bad`."""
    bad = np.zeros(len(decisions), bool) if bad is None else bad
    labels = pa.array(schema.labels)
    reason = pa.array(decisions.reason, mask=bad)
    rules = pa.array(decisions.rules, pa.string(), mask=bad | (decisions.rules == ""))
    decision, prediction = decisions.decision, decisions.prediction
    recommended = decisions.recommendation
    score = (decisions.reference_rate - decisions.other_rate).round(9)
    return pa.table(
        {
            "action": _ACTIONS.take(reason),
            "decision": labels.take(pa.array(decision, mask=bad | (decision < 0))),
            "reason": _REASONS.take(reason),
            "prediction": labels.take(pa.array(prediction, mask=bad | (prediction < 0))),
            "probability": pa.array(decisions.probability, mask=bad | (prediction < 0)),
            "rule": pc.utf8_slice_codeunits(rules, 0, ID_LENGTH),
            "situation_score": pa.array(score, mask=bad | np.isnan(score)),
            "recommendation": labels.take(pa.array(recommended, mask=bad | (recommended < 0))),
        }
    )


def as_report(
    explainer: Explainer,
    ids: pa.Array,
    decisions: Decisions,
    errors: Mapping[int, str],
    explained: bool,
) -> pa.Table:
    """A row of an output file for each decision: with its error or, if asked, its explanation."""
    bad = np.zeros(len(decisions), bool)
    bad[list(errors)] = True
    messages = pa.array([errors[row] for row in sorted(errors)], pa.string())
    table = as_table(explainer.schema, decisions, bad).add_column(0, "id", ids)
    message_of_row = pa.array(bad.cumsum() - 1, mask=~bad)
    table = table.append_column("error", messages.take(message_of_row))
    if explained:
        answers = explainer.answers([None] * len(decisions), decisions)
        documents = [msgspec.json.encode(answer.explanation) for answer in answers]
        table = table.append_column("explanation", pa.array(documents, pa.binary(), mask=bad))
    return table


def with_reasons(table: pa.Table, rows: Array, found: Sequence[Reasons], nested: bool) -> pa.Table:
    """Adds the reasons of the rows at these positions: as JSON, which is text unless `nested`."""
    lists: list[bytes | None] = [None] * len(table)
    summaries: list[str | None] = [None] * len(table)
    for at, each in zip(rows.tolist(), found, strict=True):
        lists[at], summaries[at] = msgspec.json.encode(each.reasons), each.summary
    table = table.append_column("reasons", pa.array(lists, pa.binary() if nested else pa.string()))
    return table.append_column("reasons_summary", pa.array(summaries, pa.string()))


def as_text(series: pd.Series) -> pa.Array:
    """Ids as text, whatever type the file gave them."""
    if series.dtype.kind in "iuU" or isinstance(series.dtype, pd.StringDtype):
        cells = pa.table({"": series})[0].cast(pa.string()).combine_chunks()
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.equal(cells, ""), None, cells)
    codes, values = factorize(series)
    spelled = [str(v) if isinstance(v, list | dict) else text(v) for v in values]
    return pa.array(spelled, pa.string()).take(codes)


def as_frame(checks: Checks, decisions: Decisions, frame: pd.DataFrame) -> pd.DataFrame:
    """The decisions on the rows of `frame`, with its ids and on its index."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    table = as_table(checks.schema, decisions)
    result: pd.DataFrame = table.to_pandas(types_mapper=nullable.get)
    result.insert(0, "id", _ids(frame, checks.spec.id_column))
    return result.set_axis(frame.index)


def _ids(frame: pd.DataFrame, id_column: str | None) -> Any:
    if id_column is None:
        return np.arange(len(frame))
    found = select(frame, [], optional=[id_column])
    if id_column not in found:
        # Row numbers in place of ids would give people each other's decisions in a join.
        warnings.warn(f"No column or index is named {id_column!r}, so `id` is empty.", stacklevel=4)
        return None
    return found[id_column].array


def as_record(row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[Any, Any]:
    """One row as a mapping in which None is the only missing value."""
    if not isinstance(row, Mapping | pd.Series):
        row = with_named_index(as_pandas(row))
        if len(row) != 1:
            raise IfacError(f"explain takes one row, not {len(row)}")
        row = {name: series.iloc[0] for name, series in row.items()}  # type: ignore[misc]
    return {name: None if v is pd.NA or v is pd.NaT else v for name, v in row.items()}


def as_dict(answer: msgspec.Struct) -> dict[str, Any]:
    """An answer as a caller of the HTTP API would decode it."""
    decoded: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(answer))
    return decoded


def id_of(record: Mapping[Any, Any], spec: Spec) -> str | None:
    """The record's value in the spec's `id_column`, as text; None if it has none."""
    return text(Spellings({str(k): v for k, v in record.items()}).find(spec.id_column))
