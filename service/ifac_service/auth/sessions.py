"""Sessions of the console. One ends when its key is revoked, or single sign-on is set up anew."""

import secrets
from dataclasses import dataclass

from ifac_service.auth.keys import Keyring, digest
from ifac_service.domain.clock import SECOND
from ifac_service.domain.identity import Caller
from ifac_service.domain.settings import Settings
from ifac_service.store.sessions import Session, add_session, delete_session, find_session
from ifac_service.store.store import Store

SESSION_COOKIE = "ifac_session"
SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Sessions:
    """Starts, finds and ends sessions. A token is the cookie's value, which is not stored."""

    store: Store
    keyring: Keyring
    settings: Settings

    def start_with_key(self, key_hash: str) -> str:
        """Returns the token of a new session."""
        return self._start(Session(key_hash))

    def start_signed_on(self, caller: Caller) -> str:
        """The same for someone whom the identity provider vouches for."""
        return self._start(Session(self._provider_hash, caller.name, caller.role))

    def caller(self, token: str) -> Caller | None:
        """Who is signed in with this token."""
        if (session := find_session(self.store, digest(token.encode()))) is None:
            return None
        if session.name and session.role and session.key_hash == self._provider_hash:
            return Caller(session.name, session.role)
        return self.keyring.find(session.key_hash)

    def end(self, token: str) -> None:
        """Ends a session, on every replica."""
        delete_session(self.store, digest(token.encode()))

    @property
    def _provider_hash(self) -> str:
        """Products that share a database may each admit other people."""
        fields = {name for name in Settings.model_fields if name.startswith("oidc_")}
        return digest(self.settings.model_dump_json(include=fields).encode())

    def _start(self, session: Session) -> str:
        token = secrets.token_urlsafe(32)
        add_session(self.store, digest(token.encode()), session, SESSION_SECONDS * SECOND)
        return token
