"""Decides requests and logs them. No answer leaves before its decision is committed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from ifac.errors import BadValue
from ifac.explanation import Answer
from ifac.model import Model
from ifac.values import fold, text
from service.errors import Problem
from service.monitoring.counters import count_decisions
from service.names import Id
from service.store import log
from service.store.database import PATIENCE, Conflict
from service.store.store import Store

_JOB_ROW = re.compile(r"[0-9a-f-]{36}\.[0-9]{9}")
_encode = msgspec.json.Encoder().encode


class Request(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    features: dict[str, Any]
    #: Names the decision, and makes retries safe.
    id: Id | None = None
    #: The caller's key for the person, for look-up and erasure.
    subject: Id | None = None


class Entry(msgspec.Struct, gc=False):
    """A request that has been found valid."""

    id: str | None
    subject: str | None
    caller: str
    cells: list[Any]
    encoded: list[float]


@dataclass(frozen=True)
class Desk:
    store: Store
    model: Model
    audit_rate: float = 0.0

    def admit(self, request: Request, caller: str) -> Entry:
        schema = self.model.schema
        try:
            cells = schema.cells_of(request.features)
            encoded = schema.encode_cells(cells)
        except BadValue as error:
            field = f"features.{error.column}"
            raise Problem(422, f"{field}: {error.cause}.", field) from None
        id = None if request.id is None else str(request.id)
        if id and _JOB_ROW.fullmatch(id):
            raise Problem(422, "Ids of this form are kept for the rows of jobs.", "id")
        subject = None if request.subject is None else str(request.subject).strip()
        return Entry(id, subject, caller, cells, encoded)

    def decide(
        self, entries: Sequence[Entry], patience: float = PATIENCE
    ) -> list[Answer | Problem]:
        """One transaction for all. An entry whose id is on record gets the stored answer."""
        try:
            return self._decide(entries, patience)
        except Conflict:
            # Another replica logged one of these ids in the same instant.
            if len(entries) == 1:
                return self._decide(entries, patience)
            half = len(entries) // 2
            return self.decide(entries[:half]) + self.decide(entries[half:])

    def _decide(self, entries: Sequence[Entry], patience: float) -> list[Answer | Problem]:
        model = self.model
        rows = model.schema.gather([e.cells for e in entries], [e.encoded for e in entries])
        made, items = model.decide_rows(rows), rows.items
        with self.store.write(patience) as connection:
            repeats = self._repeats(connection, entries)
            fresh = entries
            if repeats:
                kept = np.delete(np.arange(len(entries)), repeats)
                fresh, made, items = (
                    [entries[at] for at in kept.tolist()],
                    made.take(kept),
                    items[kept],
                )
            made = log.unless_paused(connection, made)
            ids = [e.id or new for e, new in zip(fresh, log.new_ids(len(fresh)), strict=True)]
            requests: dict[str, Sequence[str | None]] = {
                "id": ids,
                "caller": [e.caller for e in fresh],
                "subject": [e.subject for e in fresh],
                "features": [_encode(e.cells).decode() for e in fresh],
            }
            if fresh:
                queued = log.for_review(made, self.audit_rate)
                log.append(self.store, connection, model, "online", made, items, requests, queued)
            stored = log.by_ids(connection, (entries[at].id or "" for at in repeats))
        count_decisions(model, "online", made)
        answers: list[Answer | Problem] = [*model.explainer.answers(ids, made)]
        if not repeats:
            return answers
        records = [stored[entries[at].id or ""] for at in repeats]
        again = {
            at: answer if self._same(entries[at], record) else _conflict()
            for at, record, answer in zip(
                repeats, records, log.answers(self.store, records), strict=True
            )
        }
        new = iter(answers)
        return [again[at] if at in again else next(new) for at in range(len(entries))]

    def _repeats(self, connection: sa.Connection, entries: Sequence[Entry]) -> list[int]:
        """The positions of the entries whose id is in the log, or earlier among these."""
        named = [(at, entry.id) for at, entry in enumerate(entries) if entry.id]
        taken = set(log.by_ids(connection, (id for _, id in named))) if named else set()
        repeats = []
        for at, id in named:
            if id in taken:
                repeats.append(at)
            taken.add(id)
        return repeats

    def _same(self, entry: Entry, record: log.Record) -> bool:
        """Whether the entry is the logged request again. A newer model may read other columns."""
        before = log.features(self.store, record)
        now = zip(self.model.schema.names, entry.cells, strict=True)
        pairs = [(value, before[name]) for name, value in now if name in before]
        alike = all(fold(text(a) or "") == fold(text(b) or "") for a, b in pairs)
        return bool(pairs) and alike and record.caller == entry.caller


def _conflict() -> Problem:
    return Problem(
        409, "This id already names a decision on other features, or another caller's.", "id"
    )
