"""The console's sessions. They hold no secret, only hashes."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from ifac_service.domain.identity import Role
from ifac_service.store.store import Store
from ifac_service.store.tables import sessions


class Session(NamedTuple):
    """A row of the table `sessions`, where `tables.py` describes the fields."""

    key_hash: str
    name: str | None = None
    role: Role | None = None


def add_session(store: Store, token_hash: str, session: Session, lifetime: int) -> None:
    """Stores a session for so many nanoseconds, and clears away those that have expired."""
    now = time.time_ns()
    values = {"token": token_hash, "expires": now + lifetime, **session._asdict()}
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.expires < now))
        connection.execute(sa.insert(sessions).values(values))


def delete_session(store: Store, token_hash: str) -> None:
    """Deletes the session, if there is one."""
    with store.write() as connection:
        connection.execute(sa.delete(sessions).where(sessions.c.token == token_hash))


def find_session(store: Store, token_hash: str) -> Session | None:
    """The session, unless it is unknown or has expired."""
    live = sessions.c.token == token_hash, sessions.c.expires > time.time_ns()
    with store.read() as connection:
        row = connection.execute(sa.select(*sessions.c[Session._fields]).where(*live)).first()
    return None if row is None else Session(*row)
