"""True labels, whenever they arrive."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from ifac.core.errors import listed
from ifac_service.domain.clock import YEARS, as_nanoseconds
from ifac_service.domain.errors import InvalidInput, RequestError
from ifac_service.domain.records import DecisionRecord, Outcome
from ifac_service.store import decision_log
from ifac_service.store.own_keys import decision_ids
from ifac_service.store.rollups import Changes
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions


@dataclass(frozen=True)
class Rejected:
    """The position of an outcome that was not stored, and why."""

    position: int
    error: RequestError


@dataclass(frozen=True)
class OutcomesResult:
    """What became of some outcomes."""

    #: The outcomes that are now on record, whether or not they were before.
    recorded: int
    rejected: list[Rejected]


def label_of(store: Store, record: DecisionRecord, label: object, field: str) -> int:
    """1 or 0 for one of the labels of the model that decided."""
    schema = store.model(record.model).schema
    if (found := schema.label_spellings.find(label)) is None:
        raise InvalidInput(f"{field} must be one of {listed(schema.labels)}.", field)
    return found


def _observed(outcome: Outcome) -> int | None:
    if outcome.observed_at is None:
        return None
    try:
        moment = datetime.fromisoformat(outcome.observed_at.upper())
    except ValueError:
        detail = "observed_at must be an ISO date or time, such as 2026-03-01."
        raise InvalidInput(detail, "observed_at") from None
    if moment.year not in YEARS:
        detail = f"observed_at must be in the years {YEARS[0]} to {YEARS[-1]}."
        raise InvalidInput(detail, "observed_at")
    return as_nanoseconds(moment)


def record_outcomes(store: Store, outcomes: Sequence[Outcome], owner: str | None) -> OutcomesResult:
    """Stores outcomes of `owner`'s decisions, or anyone's. Of two for one, the later wins."""
    rejected, latest, ids = [], {}, decision_ids(store, outcomes, owner)
    with store.write() as connection:
        found = (id for id in ids if isinstance(id, str))
        records = decision_log.by_ids(store, connection, found, lock=True)
        for at, (each, id) in enumerate(zip(outcomes, ids, strict=True)):
            try:
                if isinstance(id, RequestError):
                    raise id
                record = decision_log.visible_to(owner, records.get(id))
                label = label_of(store, record, each.outcome, "outcome")
                observed = _observed(each)
            except RequestError as error:
                rejected.append(Rejected(at, error.with_traceback(None)))
                continue
            latest[record.timestamp] = record, label, observed
        changes, updates, now = Changes(store), [], time.time_ns()
        for record, label, observed in latest.values():
            # A repeat keeps its time of arrival, or a nightly reload would never leave the window.
            arrived = record.arrived if label == record.outcome else now
            if label != record.outcome:
                changes.move(record, verdict=record.verdict, outcome=label, arrived=arrived)
            elif observed in (None, record.observed):
                continue
            updates.append(
                {"at": record.timestamp, "outcome": label, "observed": observed, "arrived": arrived}
            )
        if updates:
            connection.execute(
                sa.update(decisions).where(decisions.c.timestamp == sa.bindparam("at")), updates
            )
        changes.write(connection)
    return OutcomesResult(len(outcomes) - len(rejected), rejected)
