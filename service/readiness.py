"""Whether decisions can be logged, as found by a real commit."""

import time

from service.store.database import Unreachable
from service.store.store import Store


class Readiness:
    """Commits at most once a second, since anyone may call the probe."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._checked = -float("inf")
        self._doubted = False
        self._failure: str | None = None

    def doubt(self) -> None:
        """After a failed request the probe writes more, which a nearly full disk cannot take."""
        if not self._doubted:
            self._doubted, self._checked = True, -float("inf")

    def check(self) -> None:
        if time.monotonic() - self._checked > 1:
            try:
                self._store.probe(512 << 10 if self._doubted else 8)
                self._failure, self._doubted = None, False
            except Unreachable as error:
                self._failure, self._doubted = str(error), True
            self._checked = time.monotonic()
        if self._failure:
            raise Unreachable(self._failure)
