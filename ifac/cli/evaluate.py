"""`ifac evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Data,
    Decimal,
    Overrides,
    SpecFile,
    note,
    steps,
)
from ifac.core.errors import IfacError


def evaluate(
    data: Data,
    spec_file: SpecFile,
    repeats: Annotated[
        int, typer.Option(min=1, help="How many splits, seeded from the spec's seed up.")
    ] = 10,
    as_json: AsJson = False,
    report: Annotated[Path | None, typer.Option(help="An HTML report to write.")] = None,
    overrides: Overrides = None,
    decimal: Decimal = None,
) -> None:
    """Compare the policies on held-out rows."""
    from ifac.core.spec import read_spec
    from ifac.data.reading import read_table
    from ifac.data.writing import replacing

    spec = read_spec(spec_file, overrides or ())
    # This also keeps a slip of the hand from writing over the data or the spec.
    if report and (report.suffix.lower() not in (".html", ".htm") or report.is_dir()):
        raise IfacError(f"--report takes a file whose name ends in .html, not {report}")
    with steps() as progress:
        progress(f"Reading {data}")
        frame = read_table(data, spec.fit_columns, decimal=decimal)
        from ifac.cli.evaluation_summary import print_evaluation
        from ifac.workflows.evaluation import protocol

        evaluation = protocol.evaluate(frame, spec, repeats, progress, report=bool(report))
    if as_json:
        print(json.dumps(evaluation.as_json(), indent=2, allow_nan=False))
    else:
        print_evaluation(evaluation)
    if report:
        from ifac.workflows.report.page import render

        with replacing(report) as file:
            file.write(render(evaluation, data.name).encode())
        note(f"Wrote {report}")
