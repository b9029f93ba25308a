"""The console's sign-ins. A session names a key, and so ends when that key is revoked."""

import secrets
import time

import sqlalchemy as sa

from service.keys import Key, digest
from service.store.database import HOUR
from service.store.store import Store
from service.store.tables import sessions

HOURS = 12


def start_session(store: Store, key: Key) -> str:
    """Returns the cookie's value, which is not stored."""
    token, now = secrets.token_urlsafe(32), time.time_ns()
    values = {"token": digest(token.encode()), "key": key.sha256, "expires": now + HOURS * HOUR}
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.expires < now))
        connection.execute(sa.insert(sessions).values(values))
    return token


def end_session(store: Store, token: str) -> None:
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.token == digest(token.encode())))


def session_key(store: Store, token: str) -> str:
    """The hash of the key that signed in, or nothing."""
    live = sessions.c.token == digest(token.encode()), sessions.c.expires > time.time_ns()
    with store.read() as connection:
        return connection.scalar(sa.select(sessions.c.key).where(*live)) or ""
