"""The service as a process of its own, and a client for it."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from harness.machine import IFAC
from ifac_service.auth.keys import add_key

ROLES = ["score", "review", "monitor", "admin"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    """The first true result of `condition`. A refused connection counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise AssertionError(f"still false after {seconds} s")


def make_keys(path, **more):
    """A key for each role, named after it, and others as `name=role`. Returns them by name."""
    wanted = {role: role for role in ROLES} | more
    return {name: add_key(path, name, role) for name, role in wanted.items()}


class Server(httpx.Client):
    """A command that serves IFAC, in a process group of its own, and a client for it."""

    def __init__(self, command, folder, port, env=None, keys=None, probe="/readyz"):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        self.command, self.folder, self.port = [*map(str, command)], Path(folder), port
        self.url = f"http://127.0.0.1:{port}"
        inherited = {name: v for name, v in os.environ.items() if not name.startswith("IFAC_")}
        # Whatever a killed server leaves behind goes with the test's folder.
        self.env = inherited | {"TMPDIR": str(folder)} | {k: str(v) for k, v in (env or {}).items()}
        self.keys, self.probe = keys or {}, probe
        if "admin" in self.keys:
            self.headers.update(self.key("admin"))
        self.log = self.folder / f"server-{port}.log"

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.get(self.probe).is_success

        wait_for(ready)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def kill(self):
        """`kill -9` for the server and all its processes."""
        if self.process.poll() is None:
            for process in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
        self.process.wait()

    def key(self, name):
        return {"Authorization": f"Bearer {self.keys[name]}"}

    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def predict(self, features, **more):
        return self.ok("POST", "/predict", json={"features": features, **more})

    def batch(self, many, **options):
        rows = [{"features": features} for features in many]
        return self.ok("POST", "/predict/batch", json={"rows": rows}, **options)["decisions"]

    def metric(self, name, **labels):
        """The samples of one metric that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").raise_for_status().text)
        samples = (sample for family in families for sample in family.samples)
        return [s for s in samples if s.name == name and labels.items() <= s.labels.items()]


@contextmanager
def running(command, folder, port, env=None, keys=None, probe="/readyz"):
    server = Server(command, folder, port, env, keys, probe)
    try:
        server.start()
        yield server
    finally:
        server.kill()
        server.close()


def serving(model_folder, folder, *arguments, env=None, keys=None):
    """`ifac serve` in `folder`, which holds its database and any `ifac-keys.toml`."""
    port = free_port()
    command = [IFAC, "serve", model_folder, "--port", port, *arguments]
    return running(command, folder, port, env, keys)
