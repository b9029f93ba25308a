"""Whether decisions can be logged, as found by a real commit."""

import time

from ifac_service.domain.errors import DatabaseUnavailable
from ifac_service.store.store import Store


class Readiness:
    """Commits at most once a second, since anyone may call the probe."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._checked = -float("inf")
        self._failed_lately = False
        self._failure: str | None = None

    def note_failure(self) -> None:
        """Makes the next probe a large write, since a nearly full disk still takes a small one."""
        if not self._failed_lately:
            self._failed_lately, self._checked = True, -float("inf")

    def check(self) -> None:
        """Raises `DatabaseUnavailable` if the latest probe failed."""
        if time.monotonic() - self._checked > 1:
            try:
                self._store.probe(512 << 10 if self._failed_lately else 8)
                self._failure, self._failed_lately = None, False
            except DatabaseUnavailable as error:
                self._failure, self._failed_lately = str(error), True
            self._checked = time.monotonic()
        if self._failure:
            raise DatabaseUnavailable(self._failure)
