"""Signing in, with a key or through the identity provider, and out again."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

import msgspec
from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac_service.api.routing import PUBLIC
from ifac_service.api.state import Injected
from ifac_service.auth.keys import Keyring, digest
from ifac_service.auth.sessions import SESSION_COOKIE, SESSION_SECONDS, Sessions
from ifac_service.auth.single_sign_on import Attempt, SingleSignOn
from ifac_service.console.error_pages import sign_in_page
from ifac_service.console.forms import TOKEN_COOKIE
from ifac_service.console.pages import (
    HOME,
    Page,
    PageRequest,
    Pages,
    is_https,
    link,
    own_page,
    redirect,
    set_cookie,
)
from ifac_service.decisions.bulkheads import SIGN_ONS
from ifac_service.domain.errors import NotAllowed, NotFound
from ifac_service.domain.settings import Settings
from ifac_service.store import queue
from ifac_service.store.store import Store

_ATTEMPT_COOKIE = "ifac_sign_on"
routes = Pages()


class SignIn(Struct):
    """The form: a key, the page to go back to, and what the sign-in has interrupted."""

    key: str = ""
    back: str = HOME
    action: str = ""
    #: Whether the form also holds a verdict that was not saved.
    restore: bool = False


class SignOn(Struct):
    """The query on the way to the identity provider, or back from it."""

    back: str = HOME
    state: str = ""
    code: str = ""


@routes.page("GET", "/", PUBLIC)
@routes.page("GET", "/console/sign-in", PUBLIC)
async def home() -> Page:
    """Leads to the queue, which asks for a key if it needs one."""
    return redirect(HOME)


@routes.page("POST", "/console/sign-in", PUBLIC)
def sign_in(
    request: PageRequest,
    data: URLEncodedBody[SignIn],
    settings: Injected[Settings],
    keyring: Injected[Keyring],
    sessions: Injected[Sessions],
) -> Page:
    """Starts a session for the key of a reviewer or an admin."""
    page = redirect(own_page(data.back), 307 if data.restore else 303)
    if settings.auth != "on":
        return page
    key_hash = digest(data.key.strip().encode())
    if (caller := keyring.find(key_hash)) is None:
        refusal = "This key is not known, or has been revoked."
        return sign_in_page(request, 403, data.back, data.action, refusal)
    if not caller.reviews:
        refusal = f"This key has the role {caller.role}. The console needs review or admin."
        return sign_in_page(request, 403, data.back, data.action, refusal)
    # For the request's log line.
    request.scope["user"] = caller
    set_cookie(request, page, SESSION_COOKIE, sessions.start_with_key(key_hash), SESSION_SECONDS)
    return page


@routes.page("GET", "/console/sign-on", PUBLIC, bulkhead=SIGN_ONS)
def begin_sign_on(
    request: PageRequest, params: Injected[SignOn], single_sign_on: Injected[SingleSignOn | None]
) -> Page:
    """Sends the browser to the identity provider."""
    site = f"{'https' if is_https(request) else 'http'}://{request.headers.get('host')}"
    address, attempt = _set_up(single_sign_on).begin(
        site + link("signed-on"), own_page(params.back)
    )
    page, kept = redirect(address), urlsafe_b64encode(msgspec.json.encode(attempt)).decode()
    set_cookie(request, page, _ATTEMPT_COOKIE, kept, 600)
    return page


@routes.page("GET", "/console/signed-on", PUBLIC, bulkhead=SIGN_ONS)
def finish_sign_on(
    request: PageRequest,
    params: Injected[SignOn],
    single_sign_on: Injected[SingleSignOn | None],
    sessions: Injected[Sessions],
) -> Page:
    """Starts a session for whoever the identity provider vouches for."""
    provider = _set_up(single_sign_on)
    try:
        kept = urlsafe_b64decode(request.cookies.get(_ATTEMPT_COOKIE, ""))
        attempt = msgspec.json.decode(kept, type=Attempt)
    except ValueError:
        refusal = "This sign-in took too long, or was started in another browser. Try again."
        return sign_in_page(request, 403, HOME, "", refusal)
    try:
        caller = request.scope["user"] = provider.finish(attempt, params.state, params.code)
    except NotAllowed as error:
        return sign_in_page(request, 403, attempt.back, "", error.detail)
    page = redirect(own_page(attempt.back))
    set_cookie(request, page, SESSION_COOKIE, sessions.start_signed_on(caller), SESSION_SECONDS)
    page.delete_cookie(_ATTEMPT_COOKIE, path=HOME)
    return page


@routes.page("POST", "/console/sign-out", PUBLIC)
def sign_out(request: PageRequest, sessions: Injected[Sessions], store: Injected[Store]) -> Page:
    """Frees the reviewer's case, and ends the session on the server and in the browser."""
    token = request.cookies.get(SESSION_COOKIE, "")
    if caller := sessions.caller(token):
        queue.release(store, caller.name)
    sessions.end(token)
    page = redirect(HOME)
    for name in (SESSION_COOKIE, TOKEN_COOKIE):
        page.delete_cookie(name, path=HOME)
    return page


def _set_up(provider: SingleSignOn | None) -> SingleSignOn:
    if provider is None:
        raise NotFound("Single sign-on is not set up here.")
    return provider
