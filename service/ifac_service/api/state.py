"""What one worker holds while it serves, and how handlers are given their part of it."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
from litestar.di import Dependency, Provide
from litestar.params import FromPath, SkipValidationMarker
from litestar.types import Scope

from ifac.model.model import Model
from ifac_service.api.requests import StrictRequest, idempotency_key_in
from ifac_service.auth.keys import Keyring
from ifac_service.auth.sessions import Sessions
from ifac_service.auth.single_sign_on import SingleSignOn
from ifac_service.decisions.batcher import Batcher
from ifac_service.decisions.service import DecisionService
from ifac_service.domain.errors import NotFound
from ifac_service.domain.field_types import Text
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.readiness import Readiness
from ifac_service.store.store import Store

T = TypeVar("T")
#: Marks a handler's parameter that `DEPENDENCIES` fills in, by its name.
Injected = Annotated[T, Dependency(), SkipValidationMarker()]


@dataclass(frozen=True)
class AppState:
    """A handler asks for any of these fields by name, as in `store: Injected[Store]`."""

    settings: Settings
    store: Store
    #: The model that this worker serves.
    model: Model
    decision_service: DecisionService
    batcher: Batcher
    keyring: Keyring
    sessions: Sessions
    single_sign_on: SingleSignOn | None
    readiness: Readiness


def app_state(scope: Scope) -> AppState:
    """The state of the app that has this request."""
    state: AppState = scope["litestar_app"].state.ifac
    return state


def _field(name: str) -> Provide:
    async def provide(scope: Scope) -> Any:
        return getattr(app_state(scope), name)

    return Provide(provide)


async def _caller(request: StrictRequest) -> Any:
    return request.user


async def _idempotency_key(request: StrictRequest) -> Any:
    return idempotency_key_in(dict(request.scope["headers"]))


async def _params(request: StrictRequest) -> Any:
    return request.params()


async def _path_id(id: FromPath[str]) -> str:
    """The id in the path, which `RequestMiddleware` has escaped to keep its slashes."""
    try:
        return msgspec.convert(unquote(id), Text)
    except msgspec.ValidationError:
        raise NotFound("Nothing has this id.", "id") from None


DEPENDENCIES = {
    **{name: _field(name) for name in AppState.__annotations__},
    "caller": Provide(_caller),
    "idempotency_key": Provide(_idempotency_key),
    "params": Provide(_params),
    "path_id": Provide(_path_id),
}
