"""Signing in with a key, and out again."""

from msgspec import Struct
from starlette.responses import Response

from service.console.pages import HOME, Pages, own_page, redirect, sign_in_page
from service.http.access import COOKIE, session_token
from service.http.call import Call
from service.http.routing import PUBLIC
from service.keys import digest
from service.store.sessions import HOURS, end_session, start_session

routes = Pages()


class SignIn(Struct):
    key: str = ""
    back: str = HOME


@routes.page("GET", "/", PUBLIC)
@routes.page("GET", "/console/", PUBLIC)
@routes.page("GET", "/console/sign-in", PUBLIC)
async def home(call: Call) -> Response:
    return redirect(HOME)


@routes.page("POST", "/console/sign-in", PUBLIC)
def sign_in(call: Call, form: SignIn) -> Response:
    worker, response = call.worker, redirect(own_page(form.back))
    if worker.settings.auth == "off":
        return response
    key = worker.keyring.find(digest(form.key.strip().encode()))
    if key is None:
        return sign_in_page(call, 403, form.back, "This key is not known, or has been revoked.")
    if not key.reviews:
        refusal = f"This key has the role {key.role}. The console needs review or admin."
        return sign_in_page(call, 403, form.back, refusal)
    call.key = key
    # Lax lets a link in a message open a case; the gate refuses other sites' forms.
    response.set_cookie(
        COOKIE,
        start_session(worker.store, key),
        max_age=HOURS * 3600,
        path=HOME,
        secure=_over_https(call),
        httponly=True,
        samesite="lax",
    )
    return response


@routes.page("POST", "/console/sign-out", PUBLIC)
def sign_out(call: Call) -> Response:
    end_session(call.worker.store, session_token(call))
    response = redirect(HOME)
    response.delete_cookie(COOKIE, path=HOME)
    return response


def _over_https(call: Call) -> bool:
    """The browser's own Origin tells, even behind a proxy that does not."""
    signs = call.scope["scheme"], call.header(b"x-forwarded-proto"), call.header(b"origin")
    return any(sign.lower().startswith("https") for sign in signs)
