"""The BentoML service. BentoML runs the processes, and `create_app` answers the requests."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import bentoml

from ifac.core.errors import IfacError
from ifac_service.bento import environment, internals
from ifac_service.bento.address import check_address
from ifac_service.domain.logging_config import log_as_json
from ifac_service.domain.settings import read_settings

if TYPE_CHECKING:
    from litestar import Litestar

#: The name under which `bentofile.yaml` pins the model.
MODEL_ALIAS = "ifac-model"
HOST, PORT = "127.0.0.1", 3000


@contextmanager
def _one_message() -> Iterator[None]:
    """BentoML would print a traceback."""
    try:
        yield
    except (IfacError, OSError) as error:
        sys.exit(f"Error: {error}")


internals.stop_usage_reports()
# A server and its workers log a line as soon as they have imported this module.
if internals.serve_options():
    log_as_json()
with _one_message():
    SETTINGS = read_settings()


def _start_worker() -> Litestar:
    log_as_json()
    # prometheus_client reads this when it is imported.
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = os.environ[environment.COUNTERS]
    from ifac_service.app import create_app
    from ifac_service.bento.connections import manage_connections

    is_first = bentoml.server_context.worker_index == 1
    app = create_app(SETTINGS, version=os.environ[environment.VERSION], runs_jobs=is_first)
    listening = internals.serve_options()["fd"]
    manage_connections(listening, SETTINGS.keep_alive_seconds, app.state.fast_path)
    threading.Thread(target=_stop_with_server, args=[os.getppid()], daemon=True).start()
    # The collector would otherwise walk every imported module, in pauses of 100 ms.
    gc.freeze()
    gc.set_threshold(20_000)
    return app


def _stop_with_server(server: int) -> None:
    """An orphan would hold the port, with nobody to replace or stop it."""
    while os.getppid() == server:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def _pinned_model() -> Path | None:
    try:
        folder = Path(bentoml.models.get(MODEL_ALIAS).path_of("folder"))
    except bentoml.exceptions.NotFound:
        return None
    # `bentoml import` lets everyone read the training records. In an image they are read-only.
    with suppress(OSError):
        for path in (folder, *folder.iterdir()):
            path.chmod(path.stat().st_mode & 0o700)
    return folder


@bentoml.service(
    name="ifac",
    service_class=internals.service_class(_start_worker),
    workers=SETTINGS.workers,
    http={"host": HOST, "port": PORT},
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Ifac:
    """IFAC. `GET /openapi.json` describes its routes."""

    @bentoml.on_deployment
    def prepare() -> None:
        """Runs once, in the server's own process, before it starts its workers."""
        log_as_json()
        environment.limit_native_threads()
        from ifac_service import startup

        with _one_message():
            if options := internals.serve_options():
                check_address(options["host"] or HOST, options["port"] or PORT)
            settings = SETTINGS.model_copy(update={"model": SETTINGS.model or _pinned_model()})
            os.environ[environment.VERSION] = startup.prepare(settings)
            environment.export_settings(settings)
            environment.create_counters_folder()
        internals.restart_dead_workers()
        internals.close_control_ports()
