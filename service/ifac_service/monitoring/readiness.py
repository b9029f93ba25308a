"""Whether decisions can be logged, as found by a real commit."""

import threading
import time

from ifac_service.domain.errors import DatabaseUnavailable
from ifac_service.store.store import Store


class Readiness:
    """Commits at most once a second, since anyone may call the probe."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._checked = -float("inf")
        self._probing = threading.Lock()
        self._failed_lately = False
        self._failure: str | None = None

    def note_failure(self) -> None:
        """Makes the next probe a large write, since a nearly full disk still takes a small one."""
        if not self._failed_lately:
            self._failed_lately, self._checked = True, -float("inf")

    def check(self) -> None:
        """Raises `DatabaseUnavailable` if the latest probe failed."""
        if not self.is_ready():
            raise DatabaseUnavailable(self._failure)

    def is_ready(self) -> bool:
        """Whether the latest probe succeeded. Callers who come during a probe share its result."""
        with self._probing:
            if time.monotonic() - self._checked > 1:
                try:
                    self._store.probe(512 << 10 if self._failed_lately else 8)
                    self._failure, self._failed_lately = None, False
                except DatabaseUnavailable as error:
                    self._failure, self._failed_lately = str(error), True
                self._checked = time.monotonic()
            return self._failure is None
