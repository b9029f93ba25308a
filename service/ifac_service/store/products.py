"""Products: what keeps apart the services that share a database.

The first release had none, so its rows all belong to the first product that is served. If a later
one is named as some of their versions' target, it takes those rows over.
"""

import logging

import sqlalchemy as sa

from ifac.core.errors import IfacError, listed
from ifac.model.model_folder import product_of
from ifac_service.store.database import upsert
from ifac_service.store.tables import (
    SHARDS,
    decisions,
    events,
    job_chunks,
    jobs,
    model_products,
    products,
    queue,
    queue_lengths,
    state,
    verdicts,
)

log = logging.getLogger(__name__)
FIRST = 1


def switch_of(product: int) -> str:
    """The name in `state` of a product's pause switch.

    The first product keeps the first release's row, and its shards, since a replica of that release
    may still be running beside the new ones.
    """
    return "paused" if product == FIRST else f"paused {product}"


def queue_shards_of(product: int) -> range:
    """A product's rows in `queue_lengths`."""
    return range((product - FIRST) * SHARDS, (product - FIRST + 1) * SHARDS)


def versions_of(product: int) -> sa.Select[str]:
    """A query for the model versions of a product."""
    return sa.select(model_products.c.model).where(model_products.c.product == product)


def enrol(connection: sa.Connection, version: str) -> int:
    """Makes a version its product's latest, and returns the product's number."""
    # Locks one row, so that replicas which start together agree on the numbers.
    connection.execute(sa.update(state).where(state.c.name == "keys").values(note=None))
    name, known = product_of(version), _known(connection)
    if name in known:
        connection.execute(sa.update(products).where(products.c.name == name).values(model=version))
    number = known.get(name) or _add(connection, version, known)
    owner = {"model": version, "product": number}
    connection.execute(upsert(connection, model_products).on_conflict_do_nothing(), owner)
    return number


def choose(connection: sa.Connection, name: str | None, likely: str | None = None) -> int:
    """The product that a command names or, without a name, the `likely` or the only one."""
    known = _known(connection)
    if not known:
        # No server has started since the upgrade, so all rows are still the first product's.
        targets = sorted(set(map(product_of, connection.scalars(versions_of(FIRST)))))
        if name and targets != [name]:
            raise IfacError(
                f"start each product's server once; until then, {listed(targets)} are one"
            )
        return FIRST
    if (wanted := name or likely) in known:
        return known[str(wanted)]
    if name or len(known) > 1:
        raise IfacError(f"name one of this database's products with --product: {listed(known)}")
    return FIRST


def _known(connection: sa.Connection) -> dict[str, int]:
    return {row.name: row.number for row in connection.execute(sa.select(products))}


def _add(connection: sa.Connection, version: str, known: dict[str, int]) -> int:
    name, number = product_of(version), FIRST + len(known)
    connection.execute(sa.insert(products).values(number=number, name=name, model=version))
    earlier = connection.scalars(versions_of(FIRST)).all()
    if number == FIRST:
        if others := sorted(set(map(product_of, earlier)) - {name}):
            log.warning(
                "The product %r takes over this database's history, also that of the targets %s. A "
                "service that starts under one of those names gets its own rows back",
                name,
                listed(others),
            )
        return number
    connection.execute(sa.insert(state).values(name=switch_of(number), number=0))
    if own := [each for each in earlier if product_of(each) == name]:
        _take_over(connection, own, number)
        log.warning(
            "The product %r takes back its history from %r", name, min(known, key=known.__getitem__)
        )
    else:
        log.warning(
            "The product %r is new, and starts with no history, queue or pause. This database's "
            "are "
            "those of %s. To go on with one of them, set `name` in the spec and fit again",
            name,
            listed(known),
        )
    return number


def _take_over(connection: sa.Connection, versions: list[str], product: int) -> None:
    """Moves these versions' rows from the first product, with the pauses that both have had."""
    for table in (model_products, decisions, jobs):
        connection.execute(
            sa.update(table).where(table.c.model.in_(versions)).values(product=product)
        )
    own_jobs = sa.select(jobs.c.id).where(jobs.c.product == product)
    connection.execute(
        sa.update(job_chunks).where(job_chunks.c.job.in_(own_jobs)).values(product=product)
    )
    for table in (verdicts, queue):
        own = sa.exists().where(
            decisions.c.timestamp == table.c.timestamp, decisions.c.product == product
        )
        moved = connection.execute(sa.update(table).where(own).values(product=product)).rowcount
    for owner, cases in ((FIRST, -moved), (product, moved)):
        length = upsert(connection, queue_lengths).values(
            shard=queue_shards_of(owner)[0], cases=cases
        )
        connection.execute(
            length.on_conflict_do_update(
                index_elements=["shard"], set_={"cases": queue_lengths.c.cases + cases}
            )
        )
    # It has shared the first product's switch until now, and must not be resumed unasked.
    switch = connection.execute(sa.select(state).where(state.c.name == switch_of(FIRST))).one()
    own_switch = sa.update(state).where(state.c.name == switch_of(product))
    connection.execute(own_switch.values(number=switch.number, note=switch.note))
    turns = sa.select(sa.literal(product), events.c.time, events.c.kind, events.c.actor)
    turns = turns.where(events.c.product == FIRST, events.c.kind.in_(["pause", "resume"]))
    connection.execute(sa.insert(events).from_select(["product", "time", "kind", "actor"], turns))
