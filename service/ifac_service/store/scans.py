"""Goes through a period of the log a page at a time. No read lasts, so no writer is held up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from ifac.model.model import Model
from ifac_service.store.database import big, fetch
from ifac_service.store.store import Store
from ifac_service.store.tables import decisions

#: A page has at most so many decisions, and so many of their features.
PAGE_ROWS, PAGE_CELLS = 20_000, 400_000
#: In place of a column: the time of a decision's first verdict.
REVIEWED_AT = "reviewed_at"
_REVIEWED_AT = (
    "CASE WHEN verdict IS NOT NULL THEN "
    "(SELECT min(time) FROM verdicts WHERE verdicts.key = decisions.key) END"
)


@dataclass(frozen=True)
class Page:
    """Some decisions of one model version, oldest first."""

    model: Model
    #: By the name of a column, `timestamp` among them.
    columns: dict[str, Sequence[Any]]

    def __len__(self) -> int:
        return len(self.columns["timestamp"])


def pages(
    store: Store, start: int, end: int, models: Sequence[Model], names: Sequence[str]
) -> Iterator[Page]:
    """The named columns of these versions' decisions, from `start` up to `end`."""
    names = ["model", "timestamp", *names]
    fields = (_REVIEWED_AT if n == REVIEWED_AT else f'"{decisions.c[n].name}"' for n in names)
    size = min(PAGE_ROWS, PAGE_CELLS // max(len(model.schema.names) for model in models))
    sql = (
        f"SELECT {', '.join(fields)} FROM decisions WHERE key >= ? AND key < ? AND product = ? "
        "ORDER BY key LIMIT ?"
    )
    by_version = {model.version: model for model in models}
    while True:
        with store.read() as connection:
            rows = fetch(connection, sql, start, end, store.product, size)
        if not rows:
            return
        start = rows[-1][1] + 1
        for version, own in groupby(sorted(rows, key=itemgetter(0)), itemgetter(0)):
            if version in by_version:
                columns = zip(names, zip(*own, strict=True), strict=True)
                yield Page(by_version[version], dict(columns))


def latest_version(store: Store, start: int, end: int) -> str | None:
    """The model version of the period's last decision, if it has any."""
    within = (decisions.c.timestamp >= big(start)) & (decisions.c.timestamp < big(end))
    within &= decisions.c.product == store.product
    query = sa.select(decisions.c.model).where(within).order_by(decisions.c.timestamp.desc())
    with store.read() as connection:
        version: str | None = connection.scalar(query.limit(1))
    return version
