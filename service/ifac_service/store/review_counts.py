"""Each reviewer's verdicts, counted by month and kind of case. The counts name no applicant.

A reviewer counts once for a case, with their latest verdict on it.
"""

from bisect import bisect
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from ifac.policy.thresholds import Reason
from ifac_service.domain.clock import SECOND, as_datetime
from ifac_service.domain.records import DecisionRecord
from ifac_service.store import decision_log
from ifac_service.store.database import LONG_TIMEOUT, upsert
from ifac_service.store.products import versions_of
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions, review_counts, state, verdicts

#: The edges of the bands of confidence within which cases count as alike. They are stored.
_BANDS = 0.55, 0.65, 0.8
_SUMS = "verdicts", "refusals", "waits", "seconds"
_GIVEN = sa.select(*verdicts.c["timestamp", "reviewer", "decision", "time"]).order_by(
    verdicts.c.timestamp, verdicts.c.number
)


class Counted(NamedTuple):
    """One reviewer's verdicts on one kind of case."""

    reviewer: str
    #: The sensitive values that the people stated, as a JSON object.
    stated: str
    #: The label that IFAC gave or recommended; -1 if there was none.
    recommended: int
    #: Stands for the reason, the band of confidence, and whether a colleague decided first.
    kind: int
    verdicts: int
    refusals: int
    #: The verdicts that someone was waiting for, and how long they waited in all.
    waits: int
    seconds: int


def month_of(moment: datetime) -> int:
    """Months since the year 0."""
    return 12 * moment.year + moment.month - 1


def since(store: Store, month: int) -> list[Counted]:
    """The product's counts, from this month on."""
    keys = review_counts.c[Counted._fields[: -len(_SUMS)]]
    sums = (sa.cast(sa.func.sum(review_counts.c[name]), sa.BigInteger) for name in _SUMS)
    own = review_counts.c.model.in_(versions_of(store.product))
    query = sa.select(*keys, *sums).where(review_counts.c.month >= month, own).group_by(*keys)
    with store.read() as connection:
        found = map(Counted._make, connection.execute(query).all())
    return [each for each in found if each.verdicts]


def count_latest(store: Store, connection: sa.Connection, record: DecisionRecord) -> None:
    """Counts the verdict that was just added to a decision."""
    given = connection.execute(_GIVEN.where(verdicts.c.timestamp == record.timestamp)).all()
    _add(connection, _rows(store, record, given[:-1], -1) + _rows(store, record, given, 1))


def count_earlier(store: Store) -> None:
    """Counts the verdicts of a release that kept no counts, once."""
    uncounted = state.c.name == "uncounted"
    while True:
        with store.write(LONG_TIMEOUT) as connection:
            last = connection.scalar(sa.select(state.c.number).where(uncounted).with_for_update())
            if not last:
                return
            first = max(last - 200, 0)
            _count_between(store, connection, first, last)
            connection.execute(sa.update(state).where(uncounted).values(number=first))


def _count_between(store: Store, connection: sa.Connection, after: int, last: int) -> None:
    """As `count_latest` would have, for the verdicts with these numbers."""
    keys = sa.select(verdicts.c.timestamp).where(verdicts.c.number.between(after + 1, last))
    found = connection.execute(decision_log.SELECT_RECORDS.where(decisions.c.timestamp.in_(keys)))
    records = {row.timestamp: DecisionRecord(*row) for row in found}
    query = _GIVEN.add_columns(verdicts.c.number).where(
        verdicts.c.timestamp.in_(records), verdicts.c.number <= last
    )
    rows = []
    for timestamp, own in groupby(connection.execute(query).all(), lambda row: row.timestamp):
        record, given = records[timestamp], list(own)
        before = [each for each in given if each.number <= after]
        rows += _rows(store, record, before, -1) + _rows(store, record, given, 1)
    _add(connection, rows)


def _rows(
    store: Store, record: DecisionRecord, given: Sequence[sa.Row[Any]], sign: int
) -> list[dict[str, Any]]:
    """What these verdicts on one decision add to the counts or, with a `sign` of -1, take away."""
    if not given:
        return []
    first, band = given[0], bisect(_BANDS, record.confidence or 0)
    waited = Reason(record.reason).action == "abstain"
    case = {
        "model": record.model,
        "stated": msgspec.json.encode(_stated(store, record)).decode(),
        "recommended": int(decision_log.decisions_of(store, record).followed[0]),
    }
    rows = []
    for reviewer, latest in {each.reviewer: each for each in given}.items():
        second = reviewer != first.reviewer
        waits = sign * (waited and not second)
        row = case | {"month": month_of(as_datetime(latest.time)), "reviewer": reviewer}
        row["kind"] = 100 * second + 10 * record.reason + band
        sums = (
            sign,
            sign * (1 - latest.decision),
            waits,
            waits * ((first.time - record.timestamp) // SECOND),
        )
        rows.append(row | dict(zip(_SUMS, sums, strict=True)))
    return rows


def _stated(store: Store, record: DecisionRecord) -> dict[str, str]:
    grouping = store.summary(record.model).grouping
    if record.group >= len(grouping.cells):
        return dict(grouping.keys[int(row)] for row in (record.value_rows or "").split())
    items = zip(grouping.levels.items(), grouping.cells[record.group], strict=True)
    return {column: levels[item] for (column, levels), item in items}


def _add(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    insert = upsert(connection, review_counts)
    sums = {name: review_counts.c[name] + insert.excluded[name] for name in _SUMS}
    if rows:
        keys = list(review_counts.primary_key)
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=sums), rows)
