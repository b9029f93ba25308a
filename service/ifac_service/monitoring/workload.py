"""Whether the reviewers are keeping up with the queue."""

from dataclasses import dataclass

from ifac_service.domain.clock import HOUR
from ifac_service.monitoring.window import window_start
from ifac_service.store import queue
from ifac_service.store.rollups import QueueFlow, queue_flow
from ifac_service.store.store import Store

DAYS = 7


@dataclass(frozen=True)
class Workload:
    """The queue now, and what passed through it in the last `days`."""

    open: int
    #: The oldest case's age, in seconds.
    oldest: float
    #: As `queue.count_cases` counts.
    overdue: int
    flow: QueueFlow
    days: int = DAYS


def workload(store: Store) -> Workload:
    """The product's."""
    flow = queue_flow(store, window_start(DAYS) // HOUR)
    return Workload(*queue.backlog(store), queue.count_overdue(store), flow)
