"""`ifac evaluate`."""

import json
from typing import Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Data,
    Decimal,
    Overrides,
    Report,
    SpecFile,
    check_report_path,
    steps,
    write_report,
)


def evaluate(
    data: Data,
    spec_file: SpecFile,
    repeats: Annotated[
        int, typer.Option(min=1, help="How many splits, seeded from the spec's seed up.")
    ] = 10,
    as_json: AsJson = False,
    report: Report = None,
    overrides: Overrides = None,
    decimal: Decimal = None,
) -> None:
    """Compare the policies on held-out rows."""
    from ifac.core.spec import read_spec
    from ifac.data.exports import read_all_people

    spec = read_spec(spec_file, overrides or ())
    check_report_path(report)
    with steps() as progress:
        progress(f"Reading {data}")
        frame = read_all_people(
            data, spec.fit_columns, aliases=spec.export_aliases, decimal=decimal
        )
        from ifac.cli.evaluation_summary import print_evaluation
        from ifac.workflows.evaluation import protocol

        evaluation = protocol.evaluate(frame, spec, repeats, progress, report=bool(report))
    if as_json:
        print(json.dumps(evaluation.as_json(), indent=2, allow_nan=False))
    else:
        print_evaluation(evaluation)
    if report:
        from ifac.workflows.report.page import render

        write_report(report, render(evaluation, data.name))
