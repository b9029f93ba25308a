"""What `ifac score` shows."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from ifac.cli.summary import print_rates
from ifac.cli.terminal import note
from ifac.rates import group_rates
from ifac.scoring import Totals

#: The exit status when the output is complete but some of its rows are errors.
SOME_ROWS_FAILED = 3


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yields a function of the rows done and, where it is known, their total."""
    columns = "Scoring", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def finish(totals: Totals, groups: Sequence[str]) -> None:
    print(f"Scored {totals.rows - totals.failed:,} of {totals.rows:,} rows.")
    if totals.rows > totals.failed:
        before, after = (group_rates(groups, tally) for tally in totals.tallies)
        print_rates(before, after, ["pdr"])
    if totals.failed:
        note(f"{totals.failed:,} rows failed; see the column `error`. One: {totals.first_error}")
        raise typer.Exit(SOME_ROWS_FAILED)
