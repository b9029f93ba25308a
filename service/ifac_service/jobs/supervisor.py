"""Starts the job runner when there is work for it."""

import subprocess
import threading
import time
from contextlib import suppress

from ifac_service.domain.errors import DatabaseError
from ifac_service.domain.settings import Settings
from ifac_service.jobs.intake import start_process
from ifac_service.store.jobs import drop_abandoned_input, has_work
from ifac_service.store.retention import finish_scrub
from ifac_service.store.store import Store

SWEEP_SECONDS = 5


class Supervisor(threading.Thread):
    """Keeps at most one runner process, and clears away what others had to leave."""

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(name="jobs", daemon=True)
        self._store = store
        self._settings = settings
        self._closing = threading.Event()
        self._runner: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        """Looks for work four times a second, until `close`."""
        last_sweep = -float("inf")
        while not self._closing.wait(0.25):
            with suppress(DatabaseError, OSError):
                if time.monotonic() - last_sweep > SWEEP_SECONDS:
                    drop_abandoned_input(self._store)
                    finish_scrub(self._store)
                    last_sweep = time.monotonic()
                running = self._runner is not None and self._runner.poll() is None
                if not running and has_work(self._store):
                    self._start_runner()

    def close(self) -> None:
        """Lets the runner finish its commit and hand its job back."""
        self._closing.set()
        self.join()
        if self._runner:
            try:
                self._runner.communicate(timeout=7)
            except subprocess.TimeoutExpired:
                self._runner.kill()

    def _start_runner(self) -> None:
        self._runner = start_process("ifac_service.jobs.runner")
        assert self._runner.stdin
        self._runner.stdin.write(
            f"{self._settings.model_dump_json()}\n{self._store.product}\n".encode()
        )
