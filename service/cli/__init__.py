"""The `ifac` command: the library's commands and the service's."""

import typer

from ifac.cli import models
from ifac.cli.terminal import run
from service.cli import scoring

app = typer.Typer(
    help="A fairness check and a human between a classifier and the people it decides about.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(models.fit)
app.command()(models.rules)
app.command()(scoring.score)


def main() -> None:
    run(app)
