"""Purges old decisions every hour, if `IFAC_RETENTION_DAYS` is set."""

import logging
import threading
from contextlib import closing

from ifac_service.domain.clock import days_ago
from ifac_service.domain.errors import DatabaseError
from ifac_service.store import events
from ifac_service.store.database import LONG_TIMEOUT
from ifac_service.store.retention import purge
from ifac_service.store.store import Store

log = logging.getLogger(__name__)
EVERY_SECONDS = 3600


def purge_regularly(url: str, product: int, days: float, stopping: threading.Event) -> None:
    """Several replicas may run this at once, and a purge that is cut short loses nothing."""
    with closing(Store(url, LONG_TIMEOUT)) as store:
        store.product = product
        while not stopping.is_set():
            try:
                purged = purge(store, days_ago(days), None)
                if purged.decisions or purged.models:
                    events.record(store, "purge", "IFAC_RETENTION_DAYS", purged.in_words(days))
            except DatabaseError as error:
                log.error("Old decisions could not be purged: %s", error)
            stopping.wait(EVERY_SECONDS)
