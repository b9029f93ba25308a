"""Audits a file: the spec's model on its rows, or a column of past decisions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ifac.base_model.training import held_out_probability
from ifac.core.arrays import Array, blocks
from ifac.core.errors import IfacError, listed
from ifac.core.numbers import DecimalMark
from ifac.core.spec import Spec
from ifac.core.values import Label, fold, text
from ifac.data.demographics import Demographics
from ifac.data.encoding.column import Column
from ifac.data.encoding.learning import learn_column, learn_labels, learn_schema
from ifac.data.encoding.series import raise_first_error
from ifac.data.exports import read_all_people
from ifac.reference.score import log_odds
from ifac.workflows.audit.findings import audit_people
from ifac.workflows.audit.people import LOG_ODDS_LIMIT, People, Received
from ifac.workflows.audit.results import Audit
from ifac.workflows.base_scores import checked_scores, own_model, score_rows
from ifac.workflows.membership import Grouper, key_columns, keys_in
from ifac.workflows.progress import StepProgress, no_progress
from ifac.workflows.ranking import check_ranking

Labels = tuple[Label, Label]
NEWLY_TRAINED = (
    "This says nothing of a model or of decisions that you already have. To audit those, name your "
    "model under [model] in the spec, or a column of decisions with --decisions."
)


@dataclass(frozen=True)
class PastDecisions:
    """A column of decisions that were made without IFAC, and its value for an approval."""

    column: str
    approved: Label


def audit_file(
    path: Path,
    spec: Spec,
    decisions: str | None = None,
    demographics: Demographics | None = None,
    progress: StepProgress = no_progress,
    decimal: DecimalMark | None = None,
) -> Audit:
    """`decisions` is `COLUMN`, or `COLUMN=VALUE` if approvals are not the favourable label."""
    column, _, value = map(str.strip, (decisions or "").partition("="))
    past = PastDecisions(column, value or spec.favourable) if column else None
    progress(f"Reading {path}")
    columns = _columns(spec, past, demographics)
    frame = read_all_people(path, *columns, aliases=spec.export_aliases, decimal=decimal)
    return audit_table(frame, spec, past, demographics, progress)


def _columns(
    spec: Spec, past: PastDecisions | None, demographics: Demographics | None
) -> tuple[list[str], list[str]]:
    """The columns that the table must have, and those that are used if it has them."""
    joined = demographics.columns if demographics else []
    if past:
        names = [*spec.sensitive, *spec.features, past.column]
    else:
        checked = [spec.model.check_column] if spec.model.check_column else []
        names = [*spec.inputs, *checked, *([spec.target] if spec.model.trained else [])]
    needed = [name for name in dict.fromkeys(names) if name not in joined]
    optional = [spec.target, *joined, *(key_columns(spec) if demographics else [])]
    return needed, [name for name in optional if name not in needed]


def audit_table(
    frame: pd.DataFrame,
    spec: Spec,
    past: PastDecisions | None = None,
    demographics: Demographics | None = None,
    progress: StepProgress = no_progress,
) -> Audit:
    """Audits all rows of a table whose columns have the spec's names. It has no conclusion yet."""
    if frame.empty:
        raise IfacError("the table has no rows")
    notes: list[str] = []
    names, labels = _labels(frame, spec)
    if past:
        names, received = _past_decisions(frame, spec, past, labels)
        subject = f"the decisions in {past.column!r}"
    else:
        progress("Scoring")
        received, subject = _predictions(frame, spec, names, labels, notes), _model_in_words(spec)
    columns = [learn_column(frame[name], spec, []) for name in spec.sensitive if name in frame]
    _refuse_absent_reference(columns, spec, demographics)

    def chunks() -> Iterator[People]:
        for block in blocks(len(frame), 100_000):
            keys = keys_in(frame[block], spec) if demographics else {}
            yield People(frame[block], keys, received.take(block))

    grouper = Grouper(spec, columns, demographics)
    found = audit_people(chunks(), grouper, {"": spec}, names, subject, progress)
    return replace(found, notes=notes + found.notes)


def _labels(frame: pd.DataFrame, spec: Spec) -> tuple[Labels, Array]:
    """Without labels, the unfavourable one's name is only needed to read a model's classes."""
    if spec.target in frame:
        found = learn_column(
            frame[spec.target], spec.model_copy(update={"sensitive": (spec.target,)}), []
        )
        if found.levels or spec.model.trained:
            return learn_labels(frame[spec.target], spec)
    favourable, other = spec.favourable, spec.model.score_label
    if other is None or fold(str(other)) == fold(str(favourable)):
        binary = not isinstance(favourable, str) and favourable in (0, 1)
        other = type(favourable)(not favourable) if binary else f"not {favourable}"
    return (other, favourable), np.full(len(frame), -1, np.int8)


def _past_decisions(
    frame: pd.DataFrame, spec: Spec, past: PastDecisions, labels: Array
) -> tuple[Labels, Received]:
    as_target = spec.model_copy(update={"target": past.column, "favourable": past.approved})
    try:
        names, decision = learn_labels(frame[past.column], as_target)
    except IfacError as error:
        raise IfacError(
            f"--decisions takes COLUMN, or COLUMN=VALUE for approvals: {error}"
        ) from None
    nothing, no_score = np.full(len(frame), -1, np.int8), np.full(len(frame), np.nan)
    # Decisions that are their own labels would seem to have no errors.
    labels = nothing if past.column == spec.target else labels
    return names, Received(no_score, no_score, decision, decision, nothing, labels)


def _predictions(
    frame: pd.DataFrame, spec: Spec, names: Labels, labels: Array, notes: list[str]
) -> Received:
    absent = [name for name in spec.sensitive if name not in frame or frame[name].isna().all()]
    frame = frame.assign(**{name: text(spec.reference[name]) for name in absent})
    schema = learn_schema(frame, spec, names, notes)
    rows, errors = schema.encode_frame(frame)
    raise_first_error(errors, frame.index)
    if spec.model.trained:
        read = absent if spec.model.use_sensitive else []
        order = rows.order_by_content(label=labels)
        scores = held_out_probability(rows.take(order), labels[order], schema, spec, every_row=True)
        probability = scores[np.argsort(order)]
        notes.append(NEWLY_TRAINED)
    else:
        base, spec = own_model(rows, checked_scores(frame, spec), schema, spec, notes)
        read = [name for name in absent if schema.names.index(name) in base.inputs]
        probability = score_rows(rows, base, schema, spec)
    if read:
        raise IfacError(
            f"the model reads {listed(read)}, so the table itself must have values there"
        )
    check_ranking(probability, labels, schema, spec, notes)
    scored = ~np.isnan(probability)
    if not scored.all():
        notes.append(f"The model cannot take {(~scored).sum():,} rows, which are in no rate.")
    prediction = np.where(scored, probability > spec.model.cutoff, -1).astype(np.int8)
    if np.isin(probability[scored], (0, 1)).all():
        # A score that is only ever 0 or 1 is a decision.
        probability = np.full(len(frame), np.nan)
    centred = log_odds(probability, spec.model.cutoff, LOG_ODDS_LIMIT)
    return Received(probability, centred, prediction, prediction, np.full(len(frame), -1), labels)


def _model_in_words(spec: Spec) -> str:
    settings = spec.model
    cutoff = (
        f" at a cut-off of {settings.cutoff:g}" if "cutoff" in settings.model_fields_set else ""
    )
    if settings.kind == "external":
        return f"the scores in {settings.score_column!r}{cutoff}"
    if settings.path:
        return f"the model {settings.path.name}{cutoff}"
    sees = "with" if settings.use_sensitive else "without"
    return f"the spec's {settings.kind} model{cutoff}, newly trained {sees} the sensitive columns"


def _refuse_absent_reference(
    columns: list[Column], spec: Spec, demographics: Demographics | None
) -> None:
    joined = demographics.columns if demographics else []
    for column in (column for column in columns if column.name not in joined):
        if column.item_named(spec.reference[column.name]) in (None, column.missing):
            raise IfacError(
                f"no row has the reference value {spec.reference[column.name]!r} in "
                f"{column.name!r}, whose values are {listed(column.levels) or 'all missing'}"
            )
