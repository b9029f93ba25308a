"""What all commands share: arguments, progress, tables and the handling of mistakes."""

import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ifac.core.errors import IfacError

if TYPE_CHECKING:
    from ifac.core.rates import Estimate, Rate

Data = Annotated[
    Path, typer.Argument(help="A CSV, TSV, Parquet, JSON Lines or xlsx file, or a Parquet folder.")
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="The file's decimal mark, where its format implies another or none."),
]
ModelFolder = Annotated[Path, typer.Argument(help="A folder that `ifac fit` wrote.")]
SpecFile = Annotated[Path, typer.Option("--spec", help="The spec, in TOML.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Overrides a key of the spec; repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Report = Annotated[Path | None, typer.Option(help="An HTML report to write.")]


def run(app: typer.Typer) -> None:
    """Runs a command. A user's mistake gets one message and exit status 1."""
    try:
        app()
    except IfacError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}")


def note(message: str) -> None:
    """Prints a message on standard error, so that standard output holds only results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def steps() -> Iterator[Callable[[str], None]]:
    """Shows the current step on standard error: beside a spinner, or as a line in a log."""
    if not sys.stderr.isatty():
        yield note
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(step))


def counting(progress: Callable[[str], None], step: str, total: int = 0) -> Callable[[int], None]:
    """Turns the rows that are done into steps: at once, and then seldom enough for a log."""
    due, interval = 0.0, 0.2 if sys.stderr.isatty() else 5

    def report(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + interval
            progress(
                f"{step}: {done:,} of {max(done, total):,} rows"
                if total
                else f"{step}: {done:,} rows"
            )

    return report


def check_report_path(report: Path | None) -> None:
    """This also keeps a slip of the hand from writing over the data or the spec."""
    if report and (report.suffix.lower() not in (".html", ".htm") or report.is_dir()):
        raise IfacError(f"--report takes a file whose name ends in .html, not {report}")


def write_report(path: Path, page: str) -> None:
    """Writes the page, whole or not at all, and says so."""
    from ifac.data.writing import replacing

    with replacing(path) as file:
        file.write(page.encode())
    note(f"Wrote {path}")


def print_json(result: object) -> None:
    """Prints dataclasses and structs as indented JSON."""
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(result)).decode())


def print_paragraphs(paragraphs: Iterable[str]) -> None:
    """Prints each with an empty line after it, and on a terminal within its width."""
    width = min(shutil.get_terminal_size().columns, 100)
    for each in paragraphs:
        print(textwrap.fill(each, width) if sys.stdout.isatty() else each, end="\n\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """Prints plain text, with the first `left` columns aligned left and the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, name in enumerate(header):
        table.add_column(name, justify="left" if at < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def figure(value: float | None) -> str:
    """A number to three decimals, or a dash if it is undefined."""
    return "–" if value is None else f"{value:.3f}"


def change(before: float | None, after: float | None) -> str:
    """Two figures, with an arrow between them."""
    return f"{figure(before)} → {figure(after)}"


def interval(found: Rate | Estimate, digits: int = 2) -> str:
    """A figure with the ends of its interval, or a dash if it is undefined."""
    if found.value is None:
        return "–"
    return f"{found.value:.{digits}f} ({found.lower:.{digits}f} to {found.upper:.{digits}f})"
