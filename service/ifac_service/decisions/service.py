"""Decides requests and logs them. No answer leaves before its decision is committed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from ifac.core.arrays import Array
from ifac.core.values import fold, text
from ifac.model.explanation import Answer
from ifac.model.model import Model
from ifac.policy.thresholds import Decisions
from ifac_service.decisions.recording import recording
from ifac_service.decisions.validation import ValidatedRequest, validate
from ifac_service.domain.errors import Conflict, DatabaseUnavailable, DuplicateRow
from ifac_service.domain.records import DecisionRecord, PredictRequest
from ifac_service.store import decision_log
from ifac_service.store.database import Connection
from ifac_service.store.decision_log import RequestColumns
from ifac_service.store.store import Store

_ID_TAKEN = (
    "This id or Idempotency-Key already names a decision on other features, on another subject, "
    "or of another caller."
)
_encode = msgspec.json.Encoder().encode


class Decided(NamedTuple):
    """Requests with the model's decisions, which are still to be logged."""

    requests: Sequence[ValidatedRequest]
    decisions: Decisions
    #: `Rows.items` of their features.
    items: Array

    def take(self, rows: Array) -> Decided:
        """Those at these positions."""
        requests = [self.requests[at] for at in rows.tolist()]
        return Decided(requests, self.decisions.take(rows), self.items[rows])


@dataclass(frozen=True)
class DecisionService:
    """What every transport calls: `validate` for each request, then `decide` for many at once."""

    store: Store
    model: Model
    #: The share of automated decisions that also join the review queue.
    audit_rate: float = 0.0

    def validate(
        self, request: PredictRequest, caller: str, idempotency_key: str | None = None
    ) -> ValidatedRequest:
        """Encodes the features, or raises `InvalidInput` with the field at fault."""
        return validate(self.model, request, caller, idempotency_key)

    def decide(self, requests: Sequence[ValidatedRequest]) -> list[Answer | Exception]:
        """Decides the requests, and logs them in one transaction."""
        return self.log(self.run_model(requests))

    def run_model(self, requests: Sequence[ValidatedRequest]) -> Decided:
        """The first half of `decide`, which needs no database."""
        rows = self.model.schema.gather([r.cells for r in requests], [r.encoded for r in requests])
        return Decided(requests, self.model.decide_rows(rows), rows.items)

    def log(self, decided: Decided, timeout: float | None = None) -> list[Answer | Exception]:
        """The second half. With a `timeout` of 0, it raises `DatabaseBusy` in place of waiting.

        A request whose id is on record gets the stored answer if it is a retry, else a `Conflict`.
        Once anything is committed, an error is returned for the requests that it concerns.
        """
        try:
            return self._log(decided, timeout)
        except DuplicateRow:
            # Another replica logged one of these ids in the same instant.
            if (count := len(decided.requests)) == 1:
                return self._log(decided, timeout)
        first, second = (decided.take(half) for half in np.array_split(np.arange(count), 2))
        results = self.log(first, timeout)
        try:
            return results + self.log(second, timeout)
        except DatabaseUnavailable as error:
            return results + [error] * len(second.requests)

    def _log(self, decided: Decided, timeout: float | None) -> list[Answer | Exception]:
        requests, fresh = decided.requests, decided
        with recording(self.store, self.model, "online", self.audit_rate, timeout) as recorder:
            if repeats := _repeats(self.store, recorder.connection, requests):
                fresh = decided.take(np.delete(np.arange(len(requests)), list(repeats)))
            columns = _columns(fresh.requests)
            decisions = recorder.record(fresh.decisions, fresh.items, columns)
            stored = decision_log.by_ids(self.store, recorder.connection, repeats.values())
        results: list[Answer | Exception] = [*self.model.explainer.answers(columns.id, decisions)]
        if not repeats:
            return results
        again: Sequence[Answer | Exception]
        try:
            again = self._repeat(
                [(requests[at], stored[id]) for at, id in repeats.items()], timeout
            )
        except DatabaseUnavailable as error:
            again = [error] * len(repeats)
        for at, result in zip(repeats, again, strict=True):
            results.insert(at, result)
        return results

    def _repeat(
        self, pairs: list[tuple[ValidatedRequest, DecisionRecord]], timeout: float | None
    ) -> list[Answer | Conflict]:
        """The stored answers. A subject that only the retry has is stored, for `erase` to find."""
        retries = [self._is_retry(request, record) for request, record in pairs]
        subjects = {record.id: record.subject for _, record in pairs}
        late = {
            record.id: request.subject
            for (request, record), retry in zip(pairs, retries, strict=True)
            if retry and request.subject and not record.subject
        }
        if late:
            subjects |= decision_log.add_subjects(self.store, late, timeout)
        answers = decision_log.answers(self.store, [record for _, record in pairs])
        return [
            answer
            if retry and (not request.subject or request.subject == subjects[record.id])
            else Conflict(_ID_TAKEN, "id")
            for (request, record), retry, answer in zip(pairs, retries, answers, strict=True)
        ]

    def _is_retry(self, request: ValidatedRequest, record: DecisionRecord) -> bool:
        """Whether this is the logged request again. A newer model may read other columns."""
        before = decision_log.features(self.store, record)
        now = zip(self.model.schema.names, request.cells, strict=True)
        pairs = [(value, before[name]) for name, value in now if name in before]
        alike = all(fold(text(a) or "") == fold(text(b) or "") for a, b in pairs)
        return bool(pairs) and alike and record.caller == request.caller


def _repeats(
    store: Store, connection: Connection, requests: Sequence[ValidatedRequest]
) -> dict[int, str]:
    """By position, each id that is already in the log, or earlier among these requests."""
    named = {at: request.id for at, request in enumerate(requests) if request.id}
    taken = set(decision_log.by_ids(store, connection, named.values()))
    repeats = {}
    for at, id in named.items():
        if id in taken:
            repeats[at] = id
        taken.add(id)
    return repeats


def _columns(requests: Sequence[ValidatedRequest]) -> RequestColumns:
    new_ids = decision_log.new_ids(len(requests))
    metadata = [request.metadata for request in requests]
    return RequestColumns(
        id=[request.id or new for request, new in zip(requests, new_ids, strict=True)],
        caller=[request.caller for request in requests],
        features=[_encode(request.cells).decode() for request in requests],
        subject=[request.subject for request in requests],
        metadata=metadata if any(metadata) else None,
    )
