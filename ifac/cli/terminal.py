"""What all commands share: arguments, progress, tables and the handling of mistakes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from ifac.core.errors import IfacError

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
