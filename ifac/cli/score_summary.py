"""What `ifac score` shows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from ifac.cli.rates_summary import print_rates
from ifac.cli.terminal import note
from ifac.workflows.score import Summary

#: The exit status when the output is complete but some rows are errors, or most have no score.
SOME_ROWS_FAILED = 3


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yields a function of the rows done and, where it is known, their total."""
    columns = "Scoring", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def finish(summary: Summary) -> None:
    """Prints the counts and rates of a scored file, and exits with `SOME_ROWS_FAILED` if due."""
    print(f"Scored {summary.rows - summary.failed:,} of {summary.rows:,} rows.")
    if summary.rows > summary.failed:
        print_rates(summary.stages, list(summary.stages)[-1], ["pdr"])
    for each in summary.unseen:
        values = ", ".join("(empty)" if value is None else repr(value) for value in each.values)
        note(f"{each.rows:,} rows have values in {each.column!r} that the model lacks: {values}.")
    mostly_unseen = 2 * sum(each.rows for each in summary.unseen) > summary.rows
    if mostly_unseen:
        note("Most rows are `unseen_value`. Write those values as the training rows did, or refit.")
    if summary.failed:
        example = f" One: {summary.first_error}" if summary.first_error else ""
        note(f"{summary.failed:,} rows failed; see the column `error`.{example}")
    if summary.failed or mostly_unseen:
        raise typer.Exit(SOME_ROWS_FAILED)
