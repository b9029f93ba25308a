"""True labels, whenever they arrive."""

import time
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from msgspec import Struct

from ifac.errors import listed
from service.errors import Problem, ProblemDocument
from service.names import Id, LabelText
from service.store import log
from service.store.rollups import Changes
from service.store.store import Store, as_nanoseconds
from service.store.tables import decisions


class Outcome(Struct, forbid_unknown_fields=True):
    id: Id
    outcome: LabelText
    observed_at: datetime | None = None


class Rejected(Struct):
    id: str
    error: ProblemDocument


class Receipt(Struct):
    #: The outcomes that are now on record, whether or not they were before.
    recorded: int
    rejected: list[Rejected]


def label_of(store: Store, record: log.Record, label: object, field: str) -> int:
    """1 or 0 for one of the labels of the model that decided."""
    schema = store.model(record.model).schema
    if (found := schema.label_spellings.find(label)) is None:
        raise Problem(422, f"{field} must be one of {listed(schema.labels)}.", field)
    return found


def record_outcomes(store: Store, outcomes: Sequence[Outcome], owner: str | None) -> Receipt:
    """Stores outcomes of `owner`'s decisions, or anyone's. Of two for one id, the later wins."""
    rejected, latest = [], {}
    with store.write() as connection:
        records = log.by_ids(connection, (str(each.id) for each in outcomes), lock=True)
        for each in outcomes:
            try:
                record = records.get(str(each.id))
                if record is None or owner not in (None, record.caller):
                    raise Problem(404, "No decision has this id.", "id")
                label = label_of(store, record, each.outcome, "outcome")
            except Problem as problem:
                rejected.append(Rejected(str(each.id), problem.document))
                continue
            observed = as_nanoseconds(each.observed_at) if each.observed_at else None
            latest[record.key] = record, label, observed
        changes, updates, now = Changes(store), [], time.time_ns()
        for record, label, observed in latest.values():
            # A repeat keeps its time of arrival, or a nightly reload would never leave the window.
            arrived = record.arrived if label == record.outcome else now
            if label != record.outcome:
                changes.move(record, verdict=record.verdict, outcome=label, arrived=arrived)
            elif observed in (None, record.observed):
                continue
            updates.append(
                {"at": record.key, "outcome": label, "observed": observed, "arrived": arrived}
            )
        if updates:
            connection.execute(
                sa.update(decisions).where(decisions.c.key == sa.bindparam("at")), updates
            )
        changes.write(connection)
    return Receipt(len(outcomes) - len(rejected), rejected)
