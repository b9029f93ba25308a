"""The console's sessions. They hold only hashes: of the cookie, and of the key that signed in."""

import time

import sqlalchemy as sa

from ifac_service.store.store import Store
from ifac_service.store.tables import sessions


def add_session(store: Store, token_hash: str, key_hash: str, lifetime: int) -> None:
    """Stores a session for so many nanoseconds, and clears away those that have expired."""
    now = time.time_ns()
    values = {"token": token_hash, "key_hash": key_hash, "expires": now + lifetime}
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.expires < now))
        connection.execute(sa.insert(sessions).values(values))


def delete_session(store: Store, token_hash: str) -> None:
    """Deletes the session, if there is one."""
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.token == token_hash))


def find_key_hash(store: Store, token_hash: str) -> str | None:
    """The hash of the key that signed in, unless the session is unknown or has expired."""
    live = sessions.c.token == token_hash, sessions.c.expires > time.time_ns()
    with store.read() as connection:
        found: str | None = connection.scalar(sa.select(sessions.c.key_hash).where(*live))
    return found
