"""Starts the job runner when there is work for it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ifac_service.domain.errors import DatabaseError
from ifac_service.domain.settings import Settings
from ifac_service.store.jobs import drop_abandoned_input, has_work
from ifac_service.store.store import Store


class Supervisor(threading.Thread):
    """Keeps at most one runner process, and clears away abandoned input once an hour."""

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
                if time.monotonic() - last_sweep > 3600:
                    drop_abandoned_input(self._store)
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
                self._runner.communicate(timeout=15)
            except subprocess.TimeoutExpired:
                self._runner.kill()

    def _start_runner(self) -> None:
        # It imports from where this process does, which in a Bento is not the installed package.
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", "ifac_service.jobs.runner"]
        self._runner = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=env)
        assert self._runner.stdin
        self._runner.stdin.write(f"{self._settings.model_dump_json()}\n".encode())
