"""The BentoML service. BentoML runs the processes, and the gate in front of it answers."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bentoml
import msgspec
from starlette.types import ASGIApp, Receive, Scope, Send

from ifac.errors import IfacError
from service import startup
from service.logs import log_as_json
from service.settings import read_settings

if TYPE_CHECKING:
    from service.worker import Worker

#: The name under which `bentofile.yaml` pins the model.
ALIAS = "ifac-model"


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
        Gated.worker = Worker(read_settings(), version, self.schema(), runs_jobs=first)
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
    workers=read_settings().workers,
    http={"host": "127.0.0.1"},
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Ifac:
    @bentoml.on_deployment
    def prepare() -> None:
        log_as_json()
        try:
            settings = read_settings()
            startup.prepare(settings, settings.model or _pinned_model())
        except IfacError as error:
            sys.exit(f"Error: {error}")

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


def _pinned_model() -> Path:
    try:
        return Path(bentoml.models.get(ALIAS).path_of("folder"))
    except bentoml.exceptions.NotFound:
        raise IfacError("there is no model: set IFAC_MODEL to a model folder") from None
