"""Single sign-on: OpenID Connect's code flow with PKCE, which Authlib carries out and checks."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError
from msgspec import Struct

from ifac.core.errors import IfacError
from ifac_service.auth.access import is_loopback
from ifac_service.domain.errors import NotAllowed, ProviderUnavailable
from ifac_service.domain.identity import Caller, Role
from ifac_service.domain.settings import Settings

log = logging.getLogger(__name__)
#: How long the provider may take over each call, in seconds.
TIMEOUT = 5


class Attempt(Struct):
    """What ties the provider's answer to the browser that asked. That browser keeps it."""

    state: str
    nonce: str
    code_verifier: str
    redirect_uri: str
    #: The page to go on to.
    back: str


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Session


def check_settings(settings: Settings) -> None:
    """Raises `IfacError` unless single sign-on can work, and safely."""
    issuer = urlsplit(settings.oidc_issuer)
    local = issuer.scheme == "http" and is_loopback(issuer.hostname or "")
    if issuer.scheme != "https" and not local:
        raise IfacError("IFAC_OIDC_ISSUER must be an https:// address")
    if not settings.oidc_client_id:
        raise IfacError("IFAC_OIDC_ISSUER needs IFAC_OIDC_CLIENT_ID")
    if settings.auth != "on":
        raise IfacError("IFAC_OIDC_ISSUER needs IFAC_AUTH=on, or nobody would be asked to sign in")


class SingleSignOn:
    """The identity provider, which is first called when someone signs in."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        issuer = settings.oidc_issuer.rstrip("/")
        self._client = _Client(
            FrameworkIntegration("ifac"),
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret or None,
            server_metadata_url=f"{issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "default_timeout": TIMEOUT,
            },
        )

    def begin(self, redirect_uri: str, back: str) -> tuple[str, Attempt]:
        """The provider's page to send the browser to, and what `finish` will need."""
        with _translated():
            made = self._client.create_authorization_url(redirect_uri)
        attempt = Attempt(made["state"], made["nonce"], made["code_verifier"], redirect_uri, back)
        return made["url"], attempt

    def finish(self, attempt: Attempt, state: str, code: str) -> Caller:
        """Who has signed in. Raises `NotAllowed` if that cannot be told, or they have no role."""
        if not secrets.compare_digest(state.encode(), attempt.state.encode()):
            raise NotAllowed("This sign-in was started in another tab or browser. Try again.")
        if not code:
            raise NotAllowed("Your identity provider did not sign you in.")
        with _translated():
            token = self._client.fetch_access_token(
                attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier
            )
            claims = self._client.parse_id_token(token, attempt.nonce)
        if not claims:
            raise NotAllowed("Your identity provider did not say who you are.")
        return caller_of(claims, self._settings)


def caller_of(claims: Mapping[str, Any], settings: Settings) -> Caller:
    """The person whom an ID token describes, or `NotAllowed` if it gives them no role."""
    email = None if claims.get("email_verified") in (False, "false") else claims.get("email")
    name = str(email or claims["sub"])
    held = _claim(claims, settings.oidc_role_claim)
    roles: dict[Role, str] = {
        "admin": settings.oidc_admin_role,
        "review": settings.oidc_review_role,
    }
    for role, value in roles.items():
        if value in (held if isinstance(held, list | dict) else [held]):
            return Caller(name, role)
    raise NotAllowed(
        f"You are signed on as {name}, but the console needs {roles['review']} or {roles['admin']} "
        f"in the claim {settings.oidc_role_claim}. Ask whoever manages your accounts."
    )


def _claim(claims: Any, name: str) -> Any:
    """A claim's name may itself hold dots, as a URL does. Otherwise they lead into an object."""
    if not isinstance(claims, Mapping):
        return None
    outer, dot, inner = name.partition(".")
    return claims.get(name) if name in claims or not dot else _claim(claims.get(outer), inner)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        log.warning("Single sign-on failed: %s", error)
        raise NotAllowed(
            f"The sign-in could not be confirmed ({error.error}). Try again."
        ) from None
    except OSError as error:
        log.error("The identity provider cannot be reached: %s", error)
        raise ProviderUnavailable("Your identity provider cannot be reached. Try again.") from None
