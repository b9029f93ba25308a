"""The BentoML service. BentoML runs the processes, and the gate in front of it answers."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bentoml
import click
import msgspec
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp, Receive, Scope, Send

from ifac.errors import IfacError
from service import startup
from service.launch import check_address
from service.logs import log_as_json
from service.settings import read_settings

if TYPE_CHECKING:
    from service.worker import Worker

#: The name under which `bentofile.yaml` pins the model.
ALIAS = "ifac-model"
HOST, PORT = "127.0.0.1", 3000

# `bentoml serve` has read and cached its opt-out before our package could set it.
do_not_track.cache_clear()


@contextmanager
def _one_message() -> Iterator[None]:
    """BentoML would print a traceback."""
    try:
        yield
    except (IfacError, OSError) as error:
        sys.exit(f"Error: {error}")


def _options() -> dict[str, Any]:
    """The options of `bentoml serve` or of its worker, the two commands that have a backlog."""
    command = click.get_current_context(silent=True)
    return command.params if command and "backlog" in command.params else {}


# A server and its workers log a line as soon as they have imported this module.
if _options():
    log_as_json()
with _one_message():
    SETTINGS = read_settings()


class Gated(bentoml.Service[Any]):
    worker: "Worker"

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        log_as_json()
        # prometheus_client reads this when it is imported.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = os.environ[startup.COUNTERS]
        from service.http.gate import Gate
        from service.http.table import ROUTES
        from service.worker import Worker

        first = bentoml.server_context.worker_index == 1
        version = os.environ[startup.VERSION]
        Gated.worker = Worker(SETTINGS, version, self.schema(), runs_jobs=first)
        gate, inner = Gate(self.worker, ROUTES), super().to_asgi(is_main)
        # The collector would otherwise walk every imported module, in pauses of 100 ms.
        gc.freeze()
        gc.set_threshold(20_000)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http":
                await gate(scope, receive, send)
            elif scope["type"] == "lifespan":
                await inner(scope, receive, send)
            else:
                await send({"type": "websocket.close"})

        return app


@bentoml.service(
    name="ifac",
    service_class=Gated,
    workers=SETTINGS.workers,
    http={"host": HOST, "port": PORT},
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Ifac:
    @bentoml.on_deployment
    def prepare() -> None:
        log_as_json()
        with _one_message():
            if options := _options():
                check_address(options["host"] or HOST, options["port"] or PORT)
            startup.prepare(SETTINGS, SETTINGS.model or _pinned_model())
        _close_control_ports()

    @bentoml.on_shutdown
    def close(self) -> None:
        Gated.worker.close()

    @bentoml.api
    async def predict(
        self, features: dict[str, Any], id: str | None = None, subject: str | None = None
    ) -> dict[str, Any]:
        """Decide about one person."""
        from service.desk import Request
        from service.keys import ANYONE

        entry = Gated.worker.desk.admit(Request(features, id, subject), ANYONE.name)
        answer: dict[str, Any] = msgspec.to_builtins(await Gated.worker.batcher.submit(entry))
        return answer


def _close_control_ports() -> None:
    """BentoML's process manager would take commands, without a key, from any local user."""
    from bentoml._internal.utils import circus

    private = {"endpoint": "inproc://control", "pubsub_endpoint": "inproc://events"}
    arbiter = circus.Arbiter
    circus.Arbiter = lambda *given, **named: arbiter(*given, **named | private)  # type: ignore[assignment]


def _pinned_model() -> Path:
    try:
        return Path(bentoml.models.get(ALIAS).path_of("folder"))
    except bentoml.exceptions.NotFound:
        raise IfacError("there is no model: set IFAC_MODEL to a model folder") from None
