"""Finds the decision that an outcome names: by its id, or by the caller's own key."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from ifac.core.arrays import blocks
from ifac.core.errors import listed
from ifac_service.domain.errors import Conflict, InvalidInput, NotFound, RequestError
from ifac_service.domain.records import Outcome
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions

_Found = dict[str, list[Any]]


def decision_ids(
    store: Store, outcomes: Sequence[Outcome], owner: str | None
) -> list[str | RequestError]:
    """For each, the id of the one decision of `owner`, or of anyone, that it names; or why not."""
    keys = [(_text(each.id), _text(each.subject)) for each in outcomes]
    jobs = {each.job for each in outcomes}
    log, own = decisions.c, [decisions.c.product == store.product]
    own += [log.caller == owner] if owner else []
    if len(jobs) == 1 and (job := jobs.pop()):
        # A subject may have been scored in every job for years.
        own.append(sa.func.substr(log.id, 1, len(job) + 1) == f"{job}.")
    exact = _lookup(store, log.id, (id for id, _ in keys), own)
    others = [id.strip() for id, _ in keys if id and id not in exact]
    by_row = _lookup(store, log.row_id, others, [*own, log.row_id != log.subject])
    by_subject = _lookup(
        store, log.subject, [*others, *(s.strip() for id, s in keys if s and not id)], own
    )

    def find(id: str, subject: str, job: str | None) -> str | RequestError:
        if not id and not subject:
            return InvalidInput("An outcome needs an `id` or a `subject`.", "id")
        key, field = (id.strip(), "id") if id else (subject.strip(), "subject")
        # Never a subject in place of an id: a customer may have the number of another's loan.
        rows = [*by_row[key], *(row for row in by_subject[key] if row.row_id == key)]
        found = (exact.get(id) or rows) if id else by_subject[key]
        ids = sorted(
            row.id
            for row in found
            if (not subject or row.subject == subject.strip())
            and row.id.startswith(f"{job}." if job else "")
        )
        if len(ids) > 1:
            return Conflict(
                f"{len(ids):,} decisions have this {field}: {listed(ids, 3)}. Name one by its "
                "decision id, or name its job.",
                field,
            )
        named = "id and subject" if id and subject else field
        return ids[0] if ids else NotFound(f"No decision has this {named}.", field)

    return [find(*key, each.job) for key, each in zip(keys, outcomes, strict=True)]


def _lookup(
    store: Store,
    column: sa.ColumnElement[str],
    values: Iterable[str],
    conditions: list[sa.ColumnElement[bool]],
) -> _Found:
    wanted = sorted(set(values) - {""})
    found: _Found = defaultdict(list)
    query = sa.select(column.label("value"), *decisions.c["id", "subject", "row_id"]).where(
        *conditions
    )
    for block in blocks(len(wanted), 500) if wanted else ():
        with store.read() as connection:
            for row in connection.execute(query.where(column.in_(wanted[block]))):
                found[row.value].append(row)
    return found


def _text(key: str | int | None) -> str:
    return "" if key is None else str(key)
