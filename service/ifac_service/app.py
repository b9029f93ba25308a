"""Builds the ASGI app."""

import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from litestar import Litestar, Router

from ifac.model import model_folder
from ifac_service import routes
from ifac_service.api.access import AccessMiddleware
from ifac_service.api.fast_path import PredictFastPath
from ifac_service.api.middleware import RequestMiddleware, remember_error
from ifac_service.api.request_log import RequestLog
from ifac_service.api.requests import StrictRequest
from ifac_service.api.state import DEPENDENCIES, AppState
from ifac_service.api.tracing import TracingMiddleware, tracer_provider
from ifac_service.auth.keys import Keyring
from ifac_service.auth.sessions import Sessions
from ifac_service.auth.single_sign_on import SingleSignOn
from ifac_service.console.error_pages import error_page, page_or_problem
from ifac_service.console.forms import FormMiddleware
from ifac_service.decisions.batcher import Batcher
from ifac_service.decisions.bulkheads import LoadShedder
from ifac_service.decisions.service import DecisionService
from ifac_service.domain.settings import Settings
from ifac_service.jobs.purging import purge_regularly
from ifac_service.jobs.supervisor import Supervisor
from ifac_service.monitoring.counters import start_at_zero
from ifac_service.monitoring.readiness import Readiness
from ifac_service.startup import prepare
from ifac_service.store.store import Store


def create_app(
    settings: Settings, *, version: str | None = None, runs_jobs: bool = True
) -> Litestar:
    """The whole service, for an ASGI server or for a test client in this process.

    It serves `settings.model`. A server with several workers instead calls `prepare` once and
    passes each the `version` that it got, so that a worker that is replaced serves what the others
    do. One of them `runs_jobs`. Jobs, and changes to the keys file, need the app's lifespan.
    """
    state = _open_state(settings, version or prepare(settings))
    console = Router(
        "/",
        route_handlers=routes.CONSOLE,
        middleware=[FormMiddleware],
        exception_handlers={Exception: error_page},
    )
    app = Litestar(
        [Router("/", route_handlers=routes.API), console],
        dependencies=DEPENDENCIES,
        middleware=[AccessMiddleware()],
        request_class=StrictRequest,
        exception_handlers={Exception: page_or_problem},
        after_exception=[remember_error],
        lifespan=[_background_work(state, runs_jobs)],
        openapi_config=None,
        # Litestar's own log and debug pages would show what a request said.
        logging_config=None,
        debug=False,
    )
    app.state.ifac = state
    log, shedder = RequestLog(state.readiness), LoadShedder()
    app.asgi_handler = RequestMiddleware(app.asgi_handler, log, shedder)
    if provider := tracer_provider():
        app.asgi_handler = TracingMiddleware(app.asgi_handler, provider, state.model.version)
        app.on_shutdown.append(provider.shutdown)
    (predict,) = (each.opt["route"] for each in routes.API if each.opt["route"].path == "/predict")
    app.state.fast_path = None if provider else PredictFastPath(state, predict, log, shedder)
    start_at_zero(state.model, routes.counted_from_start())
    return app


def _open_state(settings: Settings, version: str) -> AppState:
    store = Store(settings.database_url)
    store.deadlines = settings.deadlines
    if settings.model and not store.files(version):
        # A purge has dropped it since the server started, as no decision needed it.
        store.register(model_folder.read(settings.model))
    model, keyring = store.serve(version), Keyring(settings.keys_file)
    decision_service = DecisionService(store, model, settings.audit_rate)
    return AppState(
        settings=settings,
        store=store,
        model=model,
        decision_service=decision_service,
        batcher=Batcher(decision_service),
        keyring=keyring,
        sessions=Sessions(store, keyring, settings),
        single_sign_on=SingleSignOn(settings) if settings.oidc_issuer else None,
        readiness=Readiness(store),
    )


@asynccontextmanager
async def _background_work(state: AppState, runs_jobs: bool) -> AsyncIterator[None]:
    stopping = threading.Event()

    def watch_keys() -> None:
        while not stopping.wait(0.5):
            state.keyring.refresh()

    with ExitStack() as on_shutdown:
        on_shutdown.callback(state.store.close)
        if runs_jobs:
            supervisor = Supervisor(state.store, state.settings)
            supervisor.start()
            on_shutdown.callback(supervisor.close)
            if days := state.settings.retention_days:
                arguments = state.settings.database_url, state.store.product, days, stopping
                threading.Thread(target=purge_regularly, args=arguments, daemon=True).start()
        threading.Thread(target=watch_keys, name="keys", daemon=True).start()
        on_shutdown.callback(stopping.set)
        yield
