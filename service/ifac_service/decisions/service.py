"""Decides requests and logs them. No answer leaves before its decision is committed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from ifac.core.errors import BadValue
from ifac.core.values import fold, text
from ifac.model.explanation import Answer
from ifac.model.model import Model
from ifac_service.decisions.recording import recording
from ifac_service.domain.errors import Conflict, DuplicateRow, InvalidInput
from ifac_service.domain.records import DecisionRecord, PredictRequest
from ifac_service.store import decision_log
from ifac_service.store.database import TIMEOUT, Connection
from ifac_service.store.decision_log import RequestColumns
from ifac_service.store.store import Store

_JOB_ROW_ID = re.compile(r"[0-9a-f-]{36}\.[0-9]{9}")
_ID_TAKEN = "This id already names a decision on other features, or another caller's."
_encode = msgspec.json.Encoder().encode


class ValidatedRequest(msgspec.Struct, gc=False):
    """A request that the model can take."""

    id: str | None
    subject: str | None
    caller: str
    #: The values in the order of the model's columns: as they were sent, and encoded.
    cells: list[Any]
    encoded: list[float]


@dataclass(frozen=True)
class DecisionService:
    """What every transport calls: `validate` for each request, then `decide` for many at once."""

    store: Store
    model: Model
    #: The share of automated decisions that also join the review queue.
    audit_rate: float = 0.0

    def validate(self, request: PredictRequest, caller: str) -> ValidatedRequest:
        """Encodes the features, or raises `InvalidInput` with the field at fault."""
        schema = self.model.schema
        try:
            cells = schema.cells_of(request.features)
            encoded = schema.encode_cells(cells)
        except BadValue as error:
            field = f"features.{error.column}"
            raise InvalidInput(f"{field}: {error.cause}.", field) from None
        id = None if request.id is None else str(request.id)
        if id and _JOB_ROW_ID.fullmatch(id):
            raise InvalidInput("Ids of this form are kept for the rows of jobs.", "id")
        subject = None if request.subject is None else str(request.subject).strip()
        return ValidatedRequest(id, subject, caller, cells, encoded)

    def decide(
        self, requests: Sequence[ValidatedRequest], timeout: float = TIMEOUT
    ) -> list[Answer | Conflict]:
        """Decides and logs the requests in one transaction, waiting `timeout` s for SQLite's lock.

        A request whose id is on record gets the stored answer if it is a retry, else a `Conflict`.
        """
        try:
            return self._decide(requests, timeout)
        except DuplicateRow:
            # Another replica logged one of these ids in the same instant.
            if len(requests) == 1:
                return self._decide(requests, timeout)
            half = len(requests) // 2
            return self.decide(requests[:half]) + self.decide(requests[half:])

    def _decide(
        self, requests: Sequence[ValidatedRequest], timeout: float
    ) -> list[Answer | Conflict]:
        model = self.model
        rows = model.schema.gather([r.cells for r in requests], [r.encoded for r in requests])
        decisions, items, fresh = model.decide_rows(rows), rows.items, requests
        with recording(self.store, model, "online", self.audit_rate, timeout) as recorder:
            repeats = _repeats(recorder.connection, requests)
            if repeats:
                kept = np.delete(np.arange(len(requests)), list(repeats))
                fresh = [requests[at] for at in kept.tolist()]
                decisions, items = decisions.take(kept), items[kept]
            columns = _columns(fresh)
            decisions = recorder.record(decisions, items, columns)
            stored = decision_log.by_ids(recorder.connection, repeats.values())
        results: list[Answer | Conflict] = [*model.explainer.answers(columns.id, decisions)]
        if not repeats:
            return results
        records = [stored[id] for id in repeats.values()]
        answers = decision_log.answers(self.store, records)
        for at, record, answer in zip(repeats, records, answers, strict=True):
            retry = self._is_retry(requests[at], record)
            results.insert(at, answer if retry else Conflict(_ID_TAKEN, "id"))
        return results

    def _is_retry(self, request: ValidatedRequest, record: DecisionRecord) -> bool:
        """Whether this is the logged request again. A newer model may read other columns."""
        before = decision_log.features(self.store, record)
        now = zip(self.model.schema.names, request.cells, strict=True)
        pairs = [(value, before[name]) for name, value in now if name in before]
        alike = all(fold(text(a) or "") == fold(text(b) or "") for a, b in pairs)
        return bool(pairs) and alike and record.caller == request.caller


def _repeats(connection: Connection, requests: Sequence[ValidatedRequest]) -> dict[int, str]:
    """By position, each id that is already in the log, or earlier among these requests."""
    named = {at: request.id for at, request in enumerate(requests) if request.id}
    taken = set(decision_log.by_ids(connection, named.values()))
    repeats = {}
    for at, id in named.items():
        if id in taken:
            repeats[at] = id
        taken.add(id)
    return repeats


def _columns(requests: Sequence[ValidatedRequest]) -> RequestColumns:
    new_ids = decision_log.new_ids(len(requests))
    return RequestColumns(
        id=[request.id or new for request, new in zip(requests, new_ids, strict=True)],
        caller=[request.caller for request in requests],
        features=[_encode(request.cells).decode() for request in requests],
        subject=[request.subject for request in requests],
    )
