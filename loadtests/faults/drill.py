"""Runs one scenario: a server, callers who keep calling, and perhaps Prometheus."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import httpx
import sqlalchemy as sa
import yaml

from harness.applicants import people
from harness.machine import IFAC
from harness.prometheus import MONITORING, prometheus
from harness.servers import free_port, make_keys, running, wait_for
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions

#: The seconds within which every request must get some answer.
LONGEST_WAIT = 10
#: Prometheus's interval, which must leave a scrape the time that an outage takes from it.
SCRAPE_SECONDS = 7
ROUTES = ["/predict"] * 4 + ["/readyz", "/metrics", "/reviews", "/fairness"]
PERSON = people(1)[0]


@dataclass(frozen=True)
class Result:
    answered: int
    #: The answered decisions that the log lacks.
    lost: int
    longest_wait: float
    #: The seconds from the fault's end until decisions and the readiness probe succeed again.
    recovery: float
    alerts: list[str]


class Drill:
    """What a scenario is given. It calls `start`, causes its fault, and returns when that ends."""

    def __init__(self, stack, folder, model, postgres, watched):
        self.stack, self.folder, self.model, self.postgres = stack, folder, model, postgres
        self.sqlite = f"sqlite:///{folder}/ifac.db"
        self.answered, self.waits, self.failures = [], [], []
        self._watched, self._stopping = watched, threading.Event()

    def start(self, url, env=None, shell=""):
        """Serves the database and starts the load. `shell` runs first, to set limits."""
        self.url, port = url, free_port()
        keys = make_keys(self.folder / "ifac-keys.toml", other="score")
        serve = [IFAC, "serve", self.model, "--port", port, "--database", url]
        command = ["sh", "-c", f'{shell}\nexec "$@"', "-", *serve]
        self.server = self.stack.enter_context(running(command, self.folder, port, env, keys))
        if self._watched:
            self._ask = self.stack.enter_context(prometheus(self.folder, self._config()))
            wait_for(lambda: self._ask("query", query="ifac_database_up")["result"])
        self._callers = [threading.Thread(target=self._call, args=[route]) for route in ROUTES]
        self.stack.callback(self._stop)
        for caller in self._callers:
            caller.start()
        self.flow()
        return self.server

    def flow(self, decisions=40):
        """Waits for so many more decisions."""
        target = len(self.answered) + decisions
        wait_for(lambda: len(self.answered) >= target, 30)

    def outage(self):
        """Lets a fault last until every route has run into it, and Prometheus has."""
        time.sleep(2 * SCRAPE_SECONDS + 2 if self._watched else 6)

    def store(self):
        return closing(Store(self.url))

    def finish(self):
        ended = time.monotonic()
        self.flow(1)
        wait_for(lambda: self.server.get("/readyz").is_success, 30)
        recovery = time.monotonic() - ended
        self.flow()
        self._stop()
        with self.store() as store, store.read() as connection:
            lost = set(self.answered) - set(connection.scalars(sa.select(decisions.c.id)))
        return Result(len(self.answered), len(lost), max(self.waits), recovery, self._alerts())

    def _call(self, route):
        body = {"features": PERSON} if route == "/predict" else None
        options = {"headers": self.server.key("admin"), "timeout": 60, "trust_env": False}
        with httpx.Client(base_url=self.server.url, **options) as http:
            while not self._stopping.wait(0.05 if body else 0.3):
                started, status = time.monotonic(), None
                with suppress(httpx.TransportError):
                    response = http.request("POST" if body else "GET", route, json=body)
                    if (status := response.status_code) == 200 and body:
                        self.answered.append(response.json()["id"])
                self.waits.append(time.monotonic() - started)
                if status != 200:
                    self.failures.append((route, status))

    def _stop(self):
        self._stopping.set()
        for caller in self._callers:
            caller.join()

    def _config(self):
        """The shipped alerts about the service, without the minutes that each waits to fire."""
        groups = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
        (group,) = (each for each in groups if each["name"] == "ifac-service")
        group["rules"] = [rule | {"for": "0s"} for rule in group["rules"]]
        (self.folder / "alerts.yml").write_text(yaml.safe_dump({"groups": [group]}))
        job = {
            "job_name": "ifac",
            "authorization": {"credentials": self.server.keys["monitor"]},
            "static_configs": [{"targets": [f"127.0.0.1:{self.server.port}"]}],
        }
        every = f"{SCRAPE_SECONDS}s"
        intervals = {"scrape_interval": every, "scrape_timeout": every, "evaluation_interval": "1s"}
        return {"global": intervals, "rule_files": ["alerts.yml"], "scrape_configs": [job]}

    def _alerts(self):
        if not self._watched:
            return []
        # One more scrape, so that a short fault has its chance to show.
        time.sleep(SCRAPE_SECONDS + 1)
        fired = self._ask("query", query='ALERTS{alertstate="firing"}[10m]')["result"]
        since = float(self._ask("query", query="up[10m]")["result"][0]["values"][0][0]) + 2
        # Before its first scrape, Prometheus takes the service for down.
        return sorted({s["metric"]["alertname"] for s in fired if s["values"][-1][0] > since})


def run(scenario, folder, model, postgres, *, watched=False):
    with ExitStack() as stack:
        drill = Drill(stack, folder, model, postgres, watched)
        scenario(drill)
        return drill.finish()
