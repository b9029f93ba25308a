"""The one way in which decisions are recorded, for requests and for jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from ifac.core.arrays import Array
from ifac.model.model import Model
from ifac.policy.thresholds import Decisions, Reason
from ifac_service.domain.records import Source
from ifac_service.monitoring.counters import count_decisions
from ifac_service.store import decision_log
from ifac_service.store.database import Connection
from ifac_service.store.decision_log import LogBatch, RequestColumns
from ifac_service.store.store import Store

_random = np.random.default_rng()


@dataclass(frozen=True)
class Recorder:
    """An open transaction, in which decisions can be logged."""

    store: Store
    connection: Connection
    model: Model
    source: Source
    audit_rate: float
    paused: bool
    recorded: list[Decisions] = field(default_factory=list)

    def record(
        self, decisions: Decisions, items: Array, requests: RequestColumns, *, review: bool = True
    ) -> Decisions:
        """Logs the decisions, and returns them as logged: all abstentions while IFAC is paused.

        With `review`, the abstentions and a random sample of the others join the review queue.
        """
        if not len(decisions):
            return decisions
        if self.paused:
            paused = np.full_like(decisions.reason, Reason.paused)
            decisions = replace(decisions, reason=paused, threshold=np.full(len(paused), np.nan))
        queued = self._for_review(decisions) if review else np.empty(0, int)
        batch = LogBatch(self.model, self.source, requests, decisions, items, queued)
        decision_log.append(self.store, self.connection, batch)
        self.recorded.append(decisions)
        return decisions

    def _for_review(self, decisions: Decisions) -> Array:
        chosen = decisions.decision < 0
        if self.audit_rate:
            chosen |= _random.random(len(decisions)) < self.audit_rate
        return chosen.nonzero()[0]


@contextmanager
def recording(
    store: Store, model: Model, source: Source, audit_rate: float, timeout: float | None = None
) -> Iterator[Recorder]:
    """A transaction. What it records is counted in the metrics once it has been committed."""
    with store.write_decisions(model.version, timeout) as connection:
        paused = store.start_deciding(connection, model.version)
        recorder = Recorder(store, connection, model, source, audit_rate, paused)
        yield recorder
    for decisions in recorder.recorded:
        count_decisions(model, source, decisions)
