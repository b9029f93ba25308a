"""What one worker process holds while it serves."""

import os
import signal
import threading
from typing import Any

from service.batcher import Batcher
from service.desk import Desk
from service.jobs.supervisor import Supervisor
from service.keys import Keyring
from service.readiness import Readiness
from service.settings import Settings
from service.store.store import Store


class Worker:
    def __init__(
        self, settings: Settings, version: str, client_schema: dict[str, Any], *, runs_jobs: bool
    ) -> None:
        self.settings = settings
        self.client_schema = client_schema
        self.store = Store(settings.database_url)
        self.model = self.store.serve(version)
        self.desk = Desk(self.store, self.model, settings.audit_rate)
        self.batcher = Batcher(self.desk)
        self.keyring = Keyring(settings.keys_file)
        self.readiness = Readiness(self.store)
        self._closing = threading.Event()
        self._supervisor = Supervisor(self.store) if runs_jobs else None
        if self._supervisor:
            self._supervisor.start()
        threading.Thread(target=self._watch, args=[os.getppid()], daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._supervisor:
            self._supervisor.close()
        self.store.close()

    def _watch(self, parent: int) -> None:
        while not self._closing.wait(0.5):
            self.keyring.refresh()
            if os.getppid() != parent:
                # An orphan would hold the port, with nobody to replace or stop it.
                os.kill(os.getpid(), signal.SIGTERM)
                return
