"""A logged decision with all that came after it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
import sqlalchemy as sa

from ifac.model.reasons import Reasons
from ifac_service.domain.clock import as_datetime
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import DecisionRecord, History, Verdict
from ifac_service.store import decision_log
from ifac_service.store.database import big
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions
from ifac_service.store.verdicts import verdicts_of


def history_of(store: Store, record: DecisionRecord, caller: Caller) -> History:
    """For a reviewer, with the neighbours, found again by the model version that decided."""
    (history,) = histories(store, [record], caller.reviews)
    if history.features and (test := history.explanation.situation_test):
        model = store.model(record.model)
        row = model.schema.encode_record(history.features)
        test.neighbours = model.checks.situation.neighbours(row)
    return history


def reasons_of(store: Store, record: DecisionRecord) -> Reasons:
    """The reasons for a refusal, from the model version that decided."""
    model, cells = store.model(record.model), msgspec.json.decode(record.features)
    rows = model.schema.gather([cells], [model.schema.encode_cells(cells)])
    (found,) = model.reasons_for_rows(rows, [cells], decision_log.decisions_of(store, record))
    if record.verdict is None or record.verdict == record.prediction:
        return found
    verdict = model.schema.labels[record.verdict]
    return Reasons(found.reasons, f"{found.summary} A reviewer then decided {verdict}.")


def of_subject(
    store: Store, subject: str, owner: str | None, after: int, limit: int
) -> tuple[list[DecisionRecord], int | None]:
    """A page of a subject's decisions, oldest first, and the cursor for the next, if any."""
    query = _after(store, after).where(decisions.c.subject == subject).limit(limit + 1)
    if owner:
        query = query.where(decisions.c.caller == owner)
    with store.read() as connection:
        records = [DecisionRecord._make(row) for row in connection.execute(query)]
    cursor = records[limit - 1].timestamp if records[limit:] else None
    return records[:limit], cursor


def timestamps_of(store: Store, subject: str, start: int, end: int) -> Sequence[int]:
    """Those of a subject's decisions in a period."""
    query = _after(store, start - 1).with_only_columns(decisions.c.timestamp)
    query = query.where(decisions.c.subject == subject, decisions.c.timestamp < big(end))
    with store.read() as connection:
        return connection.scalars(query).all()


def search(store: Store, text: str, before: int, limit: int) -> list[DecisionRecord]:
    """The newest decisions before a time whose id, subject or job row's id is this text."""
    log, trimmed = decisions.c, text.strip()
    own = decision_log.SELECT_RECORDS.where(log.product == store.product)
    queries = (
        own.where(log.id.in_([text, trimmed])),
        own.where(log.row_id == trimmed, log.row_id != log.subject),
        own.where(log.subject == trimmed, log.timestamp < big(before))
        .order_by(log.timestamp.desc())
        .limit(limit),
    )
    with store.read() as connection:
        found = {DecisionRecord._make(row) for q in queries for row in connection.execute(q)}
    return sorted((each for each in found if each.timestamp < before), reverse=True)[:limit]


def histories(store: Store, records: Sequence[DecisionRecord], for_reviewer: bool) -> list[History]:
    """Only a reviewer gets the features, the notes and the replaced verdicts."""
    reviews: dict[str, list[Verdict]] = {}
    if reviewed := [record.timestamp for record in records if record.verdict is not None]:
        for verdict in verdicts_of(store, reviewed, notes=for_reviewer):
            reviews.setdefault(verdict.decision_id, []).append(verdict)
    found = []
    for record, answer in zip(records, decision_log.answers(store, records), strict=True):
        schema = store.model(record.model).schema
        given = reviews.get(record.id, [])
        observed = record.arrived if record.observed is None else record.observed
        found.append(
            History(
                **msgspec.structs.asdict(answer),
                time=as_datetime(record.timestamp),
                source=record.source,
                caller=record.caller,
                subject=record.subject,
                metadata=msgspec.json.decode(record.metadata or "null"),
                group=schema.groups[record.group],
                review=given[-1] if given else None,
                outcome=None if record.outcome is None else schema.labels[record.outcome],
                observed_at=None if observed is None else as_datetime(observed),
                final_decision=given[-1].decision if given else answer.decision,
                features=decision_log.features(store, record) if for_reviewer else None,
                earlier_reviews=given[:-1] if for_reviewer else None,
            )
        )
    return found


def export(
    store: Store, start: int, end: int, subject: str | None, flat: bool
) -> Iterator[pa.Table]:
    """The log from `start` up to `end`. Nested parts are JSON; if `flat`, all values are text."""
    names = History.__struct_fields__
    after = start - 1
    while True:
        query = _after(store, after).where(decisions.c.timestamp < big(end)).limit(2000)
        with store.read() as connection:
            chosen = query if subject is None else query.where(decisions.c.subject == subject)
            records = [DecisionRecord._make(row) for row in connection.execute(chosen)]
        found = histories(store, records, for_reviewer=True)
        yield pa.table({name: _column([getattr(h, name) for h in found], flat) for name in names})
        if len(records) < 2000:
            return
        after = records[-1].timestamp


def _column(values: list[Any], flat: bool) -> pa.Array:
    if not flat:
        return pa.array([msgspec.json.encode(value) for value in values], pa.binary())
    return pa.array(list(map(_as_text, values)), pa.string())


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return value.isoformat() if isinstance(value, datetime) else msgspec.json.encode(value).decode()


def _after(store: Store, timestamp: int) -> sa.Select[Any]:
    later = decisions.c.timestamp > big(timestamp)
    own = decisions.c.product == store.product
    return decision_log.SELECT_RECORDS.where(later, own).order_by(decisions.c.timestamp)
