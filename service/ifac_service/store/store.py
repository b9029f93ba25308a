"""The database with the models that it has served, and the state that replicas share."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
import sqlalchemy as sa

from ifac.core.errors import IfacError
from ifac.core.spec import Spec
from ifac.model.model import Model
from ifac.model.model_folder import Files, product_of, read_manifest
from ifac_service.domain.clock import as_datetime
from ifac_service.domain.deadlines import Deadlines
from ifac_service.domain.records import Event
from ifac_service.domain.settings import Settings
from ifac_service.store import products, tables
from ifac_service.store.database import LONG_TIMEOUT, TIMEOUT, Database, fetch, upsert
from ifac_service.store.model_summary import ModelSummary
from ifac_service.store.tables import events, model_files, model_summaries, state

Flag = Literal["keys", "scrub"]
_PAUSED_AND_STORED = (
    "SELECT number, EXISTS (SELECT 1 FROM model_files WHERE model = ?) FROM state WHERE name = ?"
)


class Store(Database):
    """What the other modules of this folder take as their first argument.

    They see only its `product`, which `register`, `serve` or `choose_product` sets.
    """

    def __init__(self, url: str, timeout: float = TIMEOUT) -> None:
        super().__init__(url, timeout)
        self.deadlines = Deadlines()
        self.product = products.FIRST
        self._served: dict[str, Model] = {}
        self._served_files: dict[str, Files] = {}
        self._stored: Callable[[str], Model] = lru_cache(8)(self._load)
        self._summaries: dict[str, ModelSummary] = {}

    @property
    def switch(self) -> str:
        """The name in `state` of the product's pause switch."""
        return products.switch_of(self.product)

    @property
    def queue_shards(self) -> range:
        """The product's rows in `queue_lengths`."""
        return products.queue_shards_of(self.product)

    def choose_product(self, name: str | None, likely: str | None = None) -> None:
        """Sets `product`; see `products.choose`."""
        with self.read() as connection:
            self.product = products.choose(connection, name, likely)

    def register(self, files: Files) -> str:
        """Keeps a model folder by its version, to explain its decisions after it is replaced."""
        version = read_manifest(files).version
        with self.write(LONG_TIMEOUT) as connection:
            if not connection.scalar(sa.select(sa.exists().where(model_files.c.model == version))):
                _insert_files(connection, version, files)
            self.product = products.enrol(connection, version)
        return version

    def serve(self, version: str) -> Model:
        """A registered model, which from now on stays in memory."""
        self.choose_product(product_of(version))
        self._served_files[version] = self.files(version)
        self._served[version] = Model.from_files(self._served_files[version])
        return self._served[version]

    def model(self, version: str) -> Model:
        """Any model that a decision or a job needs. The latest few stay in memory."""
        return self._served.get(version) or self._stored(version)

    def summary(self, version: str) -> ModelSummary:
        """That of any model that has ever decided. All stay in memory."""
        if version not in self._summaries:
            self._summaries[version] = self._load_summary(version)
        return self._summaries[version]

    def latest_spec(self) -> Spec | None:
        """That of the version that the product's server last started with, if one has."""
        query = sa.select(tables.products.c.model).where(tables.products.c.number == self.product)
        with self.read() as connection:
            version = connection.scalar(query)
        return self.model(version).spec if version else None

    def files(self, version: str) -> Files:
        """A model's folder, or nothing if `purge` has dropped it."""
        query = sa.select(model_files).where(model_files.c.model == version)
        with self.read() as connection:
            return {row.name: row.data for row in connection.execute(query)}

    def write_decisions(
        self, version: str, timeout: float | None
    ) -> AbstractContextManager[sa.Connection]:
        """A transaction that begins with `start_deciding`."""
        return self.write(timeout, (_PAUSED_AND_STORED, (version, self.switch)))

    def start_deciding(self, connection: sa.Connection, version: str) -> bool:
        """Whether IFAC is paused, as a transaction that is about to need this model sees it.

        A model that `purge` dropped while it had no decisions is stored again. It cannot be
        dropped before the transaction ends.
        """
        ((paused, stored),) = fetch(connection, _PAUSED_AND_STORED, version, self.switch)
        if not stored:
            _insert_files(connection, version, self._served_files[version])
        return bool(paused)

    def flag(self, name: Flag) -> bool:
        """Whether one of the state's switches is on."""
        with self.read() as connection:
            return bool(connection.scalar(sa.select(state.c.number).where(state.c.name == name)))

    def set_flag(self, name: Flag, on: bool) -> None:
        """Turns one of the state's switches."""
        with self.write() as connection:
            connection.execute(sa.update(state).where(state.c.name == name).values(number=int(on)))

    def set_paused(self, paused: bool, by: str) -> None:
        """Turns the pause switch for every replica, in the name of `by`."""
        event = Event(time.time_ns(), "pause" if paused else "resume", by)
        note = f"{by}, {as_datetime(event.time):%Y-%m-%d %H:%M} UTC"
        with self.write() as connection:
            change = sa.update(state).where(state.c.name == self.switch)
            connection.execute(change.values(number=int(paused), note=note))
            connection.execute(sa.insert(events).values(product=self.product, **event._asdict()))

    def pause(self) -> tuple[bool, str | None]:
        """Whether automated decisions are paused, and who last changed that, and when."""
        with self.read() as connection:
            row = connection.execute(sa.select(state).where(state.c.name == self.switch)).one()
        return bool(row.number), row.note

    def probe(self, size: int) -> None:
        """Raises `DatabaseUnavailable` unless so many bytes can be committed."""
        # In a row of its own, so that a replica that stalls here holds up no other.
        name = f"probe {os.urandom(8).hex()}"
        values = {"name": name, "number": 0, "note": os.urandom(size // 2).hex()}
        with self.write() as connection:
            connection.execute(sa.insert(state).values(values))
            connection.execute(sa.delete(state).where(state.c.name == name))

    def _load(self, version: str) -> Model:
        return Model.from_files(self.files(version))

    def _load_summary(self, version: str) -> ModelSummary:
        if version in self._served:
            return ModelSummary.of(self._served[version])
        if files := self.files(version):
            return ModelSummary.of(Model.from_files(files))
        query = sa.select(model_summaries.c.data).where(model_summaries.c.model == version)
        with self.read() as connection:
            return msgspec.json.decode(connection.execute(query).scalar_one(), type=ModelSummary)


def _insert_files(connection: sa.Connection, version: str, files: Files) -> None:
    rows = [{"model": version, "name": name, "data": data} for name, data in files.items()]
    connection.execute(upsert(connection, model_files).on_conflict_do_nothing(), rows)


def open_store(settings: Settings, *, create: bool = False, migrate: bool = True) -> Store:
    """The store of a command, with its tables brought up to date if it may `migrate` them."""
    store = Store(settings.database_url, LONG_TIMEOUT)
    if store.sqlite and settings.require_postgres:
        raise IfacError(
            "IFAC_REQUIRE_POSTGRES is set, since replicas cannot share a SQLite file: "
            "set IFAC_DATABASE_URL to a PostgreSQL database"
        )
    if store.sqlite and not create and not Path(str(store.url.database)).is_file():
        raise IfacError(f"there is no database at {store.url.database}; name one with --database")
    if migrate:
        store.migrate()
    return store
