"""Signing in to the console. A session names a key, and so ends when that key is revoked."""

import secrets

from ifac_service.auth.keys import digest
from ifac_service.domain.clock import SECOND
from ifac_service.store.sessions import add_session, delete_session, find_key_hash
from ifac_service.store.store import Store

SESSION_COOKIE = "ifac_session"
SESSION_SECONDS = 12 * 3600


def start_session(store: Store, key_hash: str) -> str:
    """Starts a session for a key. Returns the cookie's value, which is not stored."""
    token = secrets.token_urlsafe(32)
    add_session(store, digest(token.encode()), key_hash, SESSION_SECONDS * SECOND)
    return token


def end_session(store: Store, token: str) -> None:
    """Ends the session of a cookie, on every replica."""
    delete_session(store, digest(token.encode()))


def session_key(store: Store, token: str) -> str:
    """The hash of the key that signed in with this cookie; empty if there is none."""
    return find_key_hash(store, digest(token.encode())) or ""
