"""The `ifac` command: the library's commands and the service's."""

import typer

from ifac.cli import evaluate, init, models
from ifac.cli.terminal import run
from ifac_service.cli import audits, keys, records, scoring, serving

app = typer.Typer(
    help="A fairness check and a human between a classifier and the people it decides about.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command()(audits.audit)
app.command()(models.fit)
app.command()(models.rules)
app.command()(scoring.score)
app.command()(evaluate.evaluate)
app.command()(audits.compare)
app.command()(serving.serve)
app.command()(serving.demo)
app.command()(serving.build)
app.command("import")(serving.import_bento)
app.add_typer(keys.app, name="keys")
app.command()(records.outcomes)
app.command()(records.export)
app.command()(records.erase)
app.command()(records.purge)
app.command()(records.backup)
app.command()(records.migrate)


def main() -> None:
    """The entry point of the `ifac` command."""
    run(app)
