"""The database with the models that it has served, and the state that replicas share."""

import os
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import sqlalchemy as sa

from ifac.core.errors import IfacError
from ifac.model.model import Model
from ifac.model.model_folder import Files, read_manifest
from ifac_service.domain.clock import as_datetime
from ifac_service.domain.settings import Settings
from ifac_service.store.database import Database, run, upsert
from ifac_service.store.tables import model_files, state


class Store(Database):
    """What the other modules of this folder take as their first argument."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._served: dict[str, Model] = {}
        self._stored: Callable[[str], Model] = lru_cache(8)(self._load)

    def register(self, files: Files) -> str:
        """Keeps a model folder by its version, to explain its decisions after it is replaced."""
        version = read_manifest(files).version
        with self.read() as connection:
            known = connection.scalar(sa.select(sa.exists().where(model_files.c.model == version)))
        if not known:
            rows = [{"model": version, "name": name, "data": data} for name, data in files.items()]
            with self.write() as connection:
                connection.execute(upsert(connection, model_files).on_conflict_do_nothing(), rows)
        return version

    def serve(self, version: str) -> Model:
        """A registered model, which from now on stays in memory."""
        self._served[version] = self._load(version)
        return self._served[version]

    def model(self, version: str) -> Model:
        """Any model that has been registered. The latest few stay in memory."""
        return self._served.get(version) or self._stored(version)

    def set_paused(self, paused: bool, by: str) -> None:
        """Turns the pause switch for every replica, in the name of `by`."""
        note = f"{by}, {as_datetime(time.time_ns()):%Y-%m-%d %H:%M} UTC"
        with self.write() as connection:
            change = sa.update(state).where(state.c.name == "paused")
            connection.execute(change.values(number=int(paused), note=note))

    def pause(self) -> tuple[bool, str | None]:
        """Whether automated decisions are paused, and who last changed that, and when."""
        with self.read() as connection:
            row = connection.execute(sa.select(state).where(state.c.name == "paused")).one()
        return bool(row.number), row.note

    def probe(self, size: int) -> None:
        """Raises `DatabaseUnavailable` unless so many bytes can be committed."""
        values = {"number": time.time_ns(), "note": os.urandom(size // 2).hex()}
        with self.write() as connection:
            connection.execute(sa.update(state).where(state.c.name == "probe").values(values))

    def _load(self, version: str) -> Model:
        query = sa.select(model_files).where(model_files.c.model == version)
        with self.read() as connection:
            return Model.from_files({row.name: row.data for row in connection.execute(query)})


def is_paused(connection: sa.Connection) -> bool:
    """The pause switch, as the transaction that is about to log decisions sees it."""
    return bool(run(connection, "SELECT number FROM state WHERE name = 'paused'").fetchall()[0][0])


def open_store(settings: Settings, *, create: bool = False) -> Store:
    """The store, with its tables up to date."""
    store = Store(settings.database_url)
    if store.sqlite and settings.require_postgres:
        raise IfacError(
            "IFAC_REQUIRE_POSTGRES is set, since replicas cannot share a SQLite file: "
            "set IFAC_DATABASE_URL to a PostgreSQL database"
        )
    if store.sqlite and not create and not Path(str(store.url.database)).is_file():
        raise IfacError(f"there is no database at {store.url.database}; name one with --database")
    store.migrate()
    return store
