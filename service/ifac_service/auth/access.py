"""The checks on who calls: the key, its role, and the site that a browser's request comes from."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from ipaddress import ip_address

from ifac_service.auth.keys import Keyring, digest
from ifac_service.domain.errors import NotAllowed
from ifac_service.domain.identity import Caller, Role

#: A request's headers, by their names in lower case.
Headers = Mapping[bytes, bytes]
_PROXY_HEADERS = (b"forwarded", b"via", b"x-real-ip")


def bearer(headers: Headers, keyring: Keyring) -> Caller | None:
    """The caller whose key is in the `Authorization` header, if it is a valid one."""
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    return keyring.find(digest(secret.strip())) if scheme.lower() == b"bearer" else None


def require_role(caller: Caller, roles: Sequence[Role]) -> None:
    """Refuses a caller who has none of the roles, and is no admin."""
    if caller.role != "admin" and caller.role not in roles:
        needed = " or ".join([*roles, "admin"])
        raise NotAllowed(f"This needs a key with the role {needed}, not {caller.role}.")


def refuse_other_sites(headers: Headers, *, allow_links: bool) -> None:
    """Refuses what a browser sends for another site's page, but perhaps a link that is followed."""
    if site := headers.get(b"sec-fetch-site"):
        followed_link = headers.get(b"sec-fetch-dest") == b"document"
        allowed = site in (b"same-origin", b"none") or (allow_links and followed_link)
    else:
        origin = headers.get(b"origin")
        allowed = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
    if not allowed:
        raise NotAllowed("Pages of other sites may not call this service.", "Origin")


def refuse_remote(headers: Headers, client: str) -> None:
    """Refuses another machine, and what a proxy passes on, which only seems to come from this."""
    forwarded = any(name in _PROXY_HEADERS or name.startswith(b"x-forwarded-") for name in headers)
    if forwarded or not is_loopback(client):
        raise NotAllowed(
            "Without a keys file, only callers on this machine are served, and none behind a proxy."
        )


def refuse_other_hosts(headers: Headers, listening_on: str, allowed_hosts: str) -> None:
    """Guards against DNS rebinding: a name that a page points at 127.0.0.1 shows in `Host`."""
    if not allowed_hosts and not is_loopback(listening_on):
        return
    host = headers.get(b"host", b"").decode("latin-1").lower()
    has_port = ":" in host and not host.endswith("]")
    name = host.rpartition(":")[0] if has_port else host
    if not is_loopback(name) and name not in allowed_hosts.lower().replace(",", " ").split():
        detail = "With auth off, Host must be localhost, or be listed in IFAC_ALLOWED_HOSTS."
        raise NotAllowed(detail, "Host")


@lru_cache(64)
def is_loopback(host: str) -> bool:
    """Whether a name or an address is this machine's own."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
