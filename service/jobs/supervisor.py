"""Starts the job runner when there is work for it."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from service.jobs.records import drop_abandoned_input, has_work
from service.store.database import Unreachable
from service.store.store import Store


class Supervisor(threading.Thread):
    def __init__(self, store: Store) -> None:
        super().__init__(name="jobs", daemon=True)
        self._store = store
        self._closing = threading.Event()
        self._runner: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        swept = -float("inf")
        while not self._closing.wait(0.25):
            with suppress(Unreachable, OSError):
                if time.monotonic() - swept > 3600:
                    drop_abandoned_input(self._store)
                    swept = time.monotonic()
                if (self._runner is None or self._runner.poll() is not None) and has_work(
                    self._store
                ):
                    self._runner = subprocess.Popen(
                        [sys.executable, "-m", "service.jobs.runner"],
                        stdin=subprocess.PIPE,
                        cwd=Path(__file__).parents[2],
                    )

    def close(self) -> None:
        """Lets the runner finish its commit and hand its job back."""
        self._closing.set()
        self.join()
        if self._runner:
            try:
                self._runner.communicate(timeout=15)
            except subprocess.TimeoutExpired:
                self._runner.kill()
