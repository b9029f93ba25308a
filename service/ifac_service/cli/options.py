"""What the commands on the decision log share: its address, a period, and opening it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from ifac.core.errors import IfacError
from ifac_service.domain.clock import parse_time

if TYPE_CHECKING:
    from ifac_service.store.store import Store

DatabaseUrl = Annotated[
    str | None,
    typer.Option("--database", metavar="URL", help="By default IFAC_DATABASE_URL, or ifac.db."),
]
Product = Annotated[
    str | None, typer.Option(metavar="NAME", help="The spec's name, if the database has several.")
]
Start = Annotated[str | None, typer.Option("--from", help="An ISO date or time.")]
End = Annotated[str | None, typer.Option("--to", help="A date includes its day.")]


def period_of(start: str | None, end: str | None) -> tuple[int, int]:
    """The times of `--from` and `--to`: by default, all up to now."""
    try:
        return parse_time(start) if start else 0, parse_time(
            end, end=True
        ) if end else time.time_ns()
    except ValueError as error:
        raise IfacError(f"--from and --to take an ISO date or time ({error})") from None


@contextmanager
def opened_database(
    url: str | None, *, create: bool = False, migrate: bool = True
) -> Iterator[Store]:
    """The store at `--database`, for a command that works on all products."""
    from ifac_service.domain.settings import read_settings
    from ifac_service.store.store import open_store

    settings = read_settings(database_url=url)
    with closing(open_store(settings, create=create, migrate=migrate)) as store:
        yield store


@contextmanager
def opened_store(
    url: str | None, product: str | None, likely: str | None = None
) -> Iterator[Store]:
    """The store of `--product`; without that, of the `likely` product or the only one."""
    with opened_database(url) as store:
        store.choose_product(product, likely)
        yield store
