"""Signing in with a key, and out again."""

from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac_service.api.routing import PUBLIC
from ifac_service.api.state import Injected
from ifac_service.auth.keys import Keyring, digest
from ifac_service.auth.sessions import SESSION_COOKIE, SESSION_SECONDS, end_session, start_session
from ifac_service.console.forms import TOKEN_COOKIE
from ifac_service.console.pages import (
    HOME,
    Page,
    PageRequest,
    Pages,
    own_page,
    redirect,
    set_cookie,
    sign_in_page,
)
from ifac_service.domain.settings import Settings
from ifac_service.store.store import Store

routes = Pages()


class SignIn(Struct):
    """The form: a key, and the page to go back to."""

    key: str = ""
    back: str = HOME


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
    store: Injected[Store],
) -> Page:
    """Starts a session for the key of a reviewer or an admin."""
    page = redirect(own_page(data.back))
    if settings.auth != "on":
        return page
    key_hash = digest(data.key.strip().encode())
    if (caller := keyring.find(key_hash)) is None:
        return sign_in_page(request, 403, data.back, "This key is not known, or has been revoked.")
    if not caller.reviews:
        refusal = f"This key has the role {caller.role}. The console needs review or admin."
        return sign_in_page(request, 403, data.back, refusal)
    # For the request's log line.
    request.scope["user"] = caller
    set_cookie(request, page, SESSION_COOKIE, start_session(store, key_hash), SESSION_SECONDS)
    return page


@routes.page("POST", "/console/sign-out", PUBLIC)
def sign_out(request: PageRequest, store: Injected[Store]) -> Page:
    """Ends the session, on the server and in the browser."""
    end_session(store, request.cookies.get(SESSION_COOKIE, ""))
    page = redirect(HOME)
    for name in (SESSION_COOKIE, TOKEN_COOKIE):
        page.delete_cookie(name, path=HOME)
    return page
