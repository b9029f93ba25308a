"""What `ifac score` shows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from ifac.cli.fit_summary import print_rates
from ifac.cli.terminal import note
from ifac.workflows.score import Summary

#: The exit status when the output is complete but some of its rows are errors.
SOME_ROWS_FAILED = 3


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yields a function of the rows done and, where it is known, their total."""
    columns = "Scoring", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def finish(summary: Summary) -> None:
    """Prints the counts and rates of a scored file; exits with `SOME_ROWS_FAILED` if any did."""
    print(f"Scored {summary.rows - summary.failed:,} of {summary.rows:,} rows.")
    if summary.rows > summary.failed:
        print_rates(summary.before, summary.after, ["pdr"])
    if summary.failed:
        example = f" One: {summary.first_error}" if summary.first_error else ""
        note(f"{summary.failed:,} rows failed; see the column `error`.{example}")
        raise typer.Exit(SOME_ROWS_FAILED)
