"""A logged decision with all that came after it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
import sqlalchemy as sa

from ifac.explanation import Answer
from ifac.values import Label
from service.errors import Problem
from service.keys import Key
from service.store import log
from service.store.database import big
from service.store.reviews import Verdict, verdicts_of
from service.store.store import Store, as_datetime
from service.store.tables import decisions


class History(Answer, omit_defaults=True):
    time: datetime
    source: str
    caller: str
    subject: str | None
    group: str
    #: The latest verdict.
    review: Verdict | None
    outcome: Label | None
    observed_at: datetime | None
    #: The verdict if there is one, else the automated decision: what the person received.
    final_decision: Label | None
    #: For reviewers only, as are the verdicts that the latest replaced.
    features: dict[str, Any] | None = None
    earlier_reviews: list[Verdict] | None = None


def find_record(store: Store, id: str, owner: str | None) -> log.Record:
    with store.read() as connection:
        record = log.by_ids(connection, [id]).get(id)
    # Another caller's decision looks the same as none.
    if record is None or owner not in (None, record.caller):
        raise Problem(404, "No decision has this id.", "id")
    return record


def history_of(store: Store, record: log.Record, key: Key) -> History:
    """For a reviewer, with the neighbours, found again by the model version that decided."""
    (history,) = histories(store, [record], key.reviews)
    if history.features and (test := history.explanation.situation_test):
        model = store.model(record.model)
        row = model.schema.encode_record(history.features)
        test.neighbours = model.checks.situation.neighbours(row, model.schema)
    return history


def of_subject(
    store: Store, subject: str, key: Key, after: int, limit: int
) -> tuple[list[History], int | None]:
    query = _after(after).where(decisions.c.subject == subject).limit(limit + 1)
    if key.owner:
        query = query.where(decisions.c.caller == key.owner)
    with store.read() as connection:
        records = connection.execute(query).all()
    cursor = records[limit - 1].key if records[limit:] else None
    return histories(store, records[:limit], key.reviews), cursor


def histories(store: Store, records: Sequence[log.Record], for_reviewer: bool) -> list[History]:
    reviews: dict[str, list[Verdict]] = {}
    if reviewed := [record.key for record in records if record.verdict is not None]:
        for verdict in verdicts_of(store, reviewed, notes=for_reviewer):
            reviews.setdefault(verdict.decision_id, []).append(verdict)
    found = []
    for record, answer in zip(records, log.answers(store, records), strict=True):
        schema = store.model(record.model).schema
        given = reviews.get(record.id, [])
        found.append(
            History(
                **msgspec.structs.asdict(answer),
                time=as_datetime(record.key),
                source=record.source,
                caller=record.caller,
                subject=record.subject,
                group=schema.groups[record.group],
                review=given[-1] if given else None,
                outcome=None if record.outcome is None else schema.labels[record.outcome],
                observed_at=record.arrived and as_datetime(record.observed or record.arrived),
                final_decision=given[-1].decision if given else answer.decision,
                features=log.features(store, record) if for_reviewer else None,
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
        query = _after(after).where(decisions.c.key < big(end)).limit(2000)
        with store.read() as connection:
            chosen = query if subject is None else query.where(decisions.c.subject == subject)
            records = connection.execute(chosen).all()
        found = histories(store, records, for_reviewer=True)
        yield pa.table({name: _column([getattr(h, name) for h in found], flat) for name in names})
        if len(records) < 2000:
            return
        after = records[-1].key


def _column(values: list[Any], flat: bool) -> pa.Array:
    if not flat:
        return pa.array([msgspec.json.encode(value) for value in values], pa.binary())
    plain = (value.isoformat() if isinstance(value, datetime) else value for value in values)
    cells = [v if v is None or isinstance(v, str) else msgspec.json.encode(v) for v in plain]
    return pa.array(cells, pa.string())


def _after(key: int) -> sa.Select[Any]:
    later = decisions.c.key > big(key)
    return sa.select(decisions).where(later).order_by(decisions.c.key)
