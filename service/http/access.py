"""Who may call a route: keys and roles, and the refusal of other sites' pages."""

import hmac
from functools import lru_cache
from ipaddress import ip_address

from starlette.requests import cookie_parser

from service.errors import Problem
from service.http.call import Call
from service.http.lanes import QUERIES
from service.http.routing import Route
from service.keys import ANYONE, Key, digest
from service.store.sessions import session_key

COOKIE = "ifac_session"


async def admit(call: Call, route: Route) -> None:
    """Sets `call.key`, or refuses the call."""
    worker, keyless = call.worker, call.worker.settings.auth == "off"
    if route.error_page or (keyless and route.roles is not None):
        # Here a browser needs no secret to be let in, so another site's page could use it.
        _refuse_other_sites(call, route)
        if keyless:
            _refuse_other_hosts(call)
    if route.roles is None:
        return
    key: Key | None = ANYONE
    if not keyless:
        scheme, _, secret = call.headers.get(b"authorization", b"").partition(b" ")
        key = worker.keyring.find(digest(secret.strip())) if scheme.lower() == b"bearer" else None
    if key is None and route.error_page and (token := session_token(call)):
        with QUERIES:
            key = worker.keyring.find(await QUERIES.run(lambda: session_key(worker.store, token)))
    if key is None:
        detail = "Send a valid key as `Authorization: Bearer`."
        raise Problem(401, detail, "Authorization", www_authenticate="Bearer")
    call.key = key
    if key.role != "admin" and key.role not in route.roles:
        needed = " or ".join([*route.roles, "admin"])
        raise Problem(403, f"This needs a key with the role {needed}, not {key.role}.")


def session_token(call: Call) -> str:
    return cookie_parser(call.header(b"cookie")).get(COOKIE, "")


def form_token(call: Call) -> str:
    """What each form must send back as `token`. Only the holder of the cookie can know it."""
    return digest(f"form {session_token(call)}".encode())


def check_form_token(call: Call, sent: str) -> None:
    if not hmac.compare_digest(sent.encode(), form_token(call).encode()):
        raise Problem(403, "This form is out of date. Load the page again.", "token")


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _refuse_other_sites(call: Call, route: Route) -> None:
    if site := call.headers.get(b"sec-fetch-site"):
        link = route.method == "GET" and call.headers.get(b"sec-fetch-dest") == b"document"
        own = site in (b"same-origin", b"none") or (link and route.error_page is not None)
    else:
        origin = call.headers.get(b"origin")
        own = origin is None or origin.partition(b"://")[2] == call.headers.get(b"host")
    if not own:
        raise Problem(403, "Pages of other sites may not call this service.", "Origin")


def _refuse_other_hosts(call: Call) -> None:
    """A page can point its own host name at 127.0.0.1, but then the name shows in `Host`."""
    allowed = call.worker.settings.allowed_hosts
    if not allowed and not is_loopback(call.scope["server"][0]):
        return
    host = call.header(b"host").lower()
    name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
    if not is_loopback(name) and name not in allowed.lower().replace(",", " ").split():
        detail = "With auth off, Host must be localhost, or be listed in IFAC_ALLOWED_HOSTS."
        raise Problem(403, detail, "Host")
