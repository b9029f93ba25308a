"""`ifac audit` and `ifac compare`: on a file, or on the decision log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Decimal,
    Overrides,
    Report,
    check_report_path,
    counting,
    print_json,
    steps,
    write_report,
)
from ifac_service.cli.options import DatabaseUrl, End, Product, Start, opened_store, period_of

if TYPE_CHECKING:
    from ifac.core.spec import Spec
    from ifac.data.demographics import Demographics

#: The exit status of an audit whose limit is not met.
LIMIT_NOT_MET = 4
DemographicsFile = Annotated[
    Path | None,
    typer.Option(help="People's sensitive values, or their probabilities, by subject or id."),
]
Version = Annotated[
    str | None, typer.Option("--model", metavar="VERSION", help="Only this version's decisions.")
]
Least = Annotated[
    float | None, typer.Option(min=0, max=1, help="Exit with 4 if a group is clearly below this.")
]


def audit(
    data: Annotated[
        Path | None, typer.Argument(help="A file of people. Without it, the log.")
    ] = None,
    spec_file: Annotated[Path | None, typer.Option("--spec", help="The file's spec.")] = None,
    decisions: Annotated[
        str | None,
        typer.Option(metavar="COLUMN[=VALUE]", help="Audit these past decisions; VALUE approves."),
    ] = None,
    database: DatabaseUrl = None,
    product: Product = None,
    start: Start = None,
    end: End = None,
    version: Version = None,
    demographics: DemographicsFile = None,
    min_impact_ratio: Least = None,
    min_odds_ratio: Least = None,
    as_json: AsJson = False,
    report: Report = None,
    overrides: Overrides = None,
    decimal: Decimal = None,
) -> None:
    """Find out whether a model, or past decisions, are unfair."""
    if data and (not spec_file or database or product or start or end or version):
        raise typer.BadParameter(
            "a file needs --spec, and takes no --database, --product, --from, --to or --model"
        )
    if not data and (spec_file or decisions or overrides):
        raise typer.BadParameter(
            "--spec, --decisions and --set need a file; the log has its own spec"
        )
    check_report_path(report)
    with steps() as progress:
        if data and spec_file:
            from ifac.core.spec import read_spec
            from ifac.workflows.audit.file_audit import audit_file

            spec = read_spec(spec_file, overrides or ())
            joined = _demographics(demographics, spec, decimal)
            found = audit_file(data, spec, decisions, joined, progress, decimal)
        else:
            from ifac_service.audits.log_audit import audit_log
            from ifac_service.audits.logged import open_period

            with opened_store(database, product) as store:
                period = open_period(store, *period_of(start, end), version)
                joined = _demographics(demographics, period.models[0].spec, decimal)
                counted = counting(progress, "Reading the log", period.decisions)
                found = audit_log(store, period, joined, progress, counted)
    from ifac.cli.audit_summary import print_audit
    from ifac.workflows.audit.conclusion import conclude

    found = conclude(found, {"impact_ratio": min_impact_ratio, "odds_ratio": min_odds_ratio})
    (print_json if as_json else print_audit)(found)
    if report:
        from ifac.workflows.report.page import render_audit

        write_report(report, render_audit(found, data.name if data else "The decision log"))
    if not all(limit.met for limit in found.limits):
        raise typer.Exit(LIMIT_NOT_MET)


def compare(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="OLD NEW DATA | NEW", help="Two model folders and a file; or one, for the log."
        ),
    ],
    database: DatabaseUrl = None,
    product: Product = None,
    start: Start = None,
    end: End = None,
    version: Version = None,
    demographics: DemographicsFile = None,
    as_json: AsJson = False,
    decimal: Decimal = None,
) -> None:
    """Find out who is decided differently by a new model. It exits with 3 if it skips rows."""
    on_file = len(paths) == 3
    if len(paths) not in (1, 3) or (on_file and (database or product or start or end or version)):
        raise typer.BadParameter("give OLD NEW DATA; or NEW alone, with --database and a period")
    from ifac.cli.compare_summary import print_changes
    from ifac.cli.score_summary import SOME_ROWS_FAILED
    from ifac.model.model import load
    from ifac.workflows.compare.conclusion import conclude

    new = load(paths[1 if on_file else 0])
    with steps() as progress:
        joined = _demographics(demographics, new.spec, decimal)
        if on_file:
            from ifac.workflows.compare.two_models import compare_on_file

            counted = counting(progress, "Deciding twice")
            found = compare_on_file(load(paths[0]), new, paths[2], joined, counted, decimal)
        else:
            from ifac_service.audits.logged import open_period
            from ifac_service.audits.replay import replay

            with opened_store(database, product, new.spec.name) as store:
                period = open_period(store, *period_of(start, end), version)
                counted = counting(progress, "Replaying the log", period.decisions)
                found = replay(store, period, new, joined, counted)
    (print_json if as_json else print_changes)(conclude(found))
    if found.skipped:
        raise typer.Exit(SOME_ROWS_FAILED)


def _demographics(path: Path | None, spec: Spec, decimal: Decimal) -> Demographics | None:
    from ifac.data.demographics import read_demographics

    return read_demographics(path, spec, decimal) if path else None
