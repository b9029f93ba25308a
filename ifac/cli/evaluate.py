"""`ifac evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Data,
    Decimal,
    Overrides,
    SpecFile,
    figure,
    note,
    print_table,
    steps,
)
from ifac.core.errors import IfacError

if TYPE_CHECKING:
    from ifac.workflows.evaluation.figures import Figures
    from ifac.workflows.evaluation.protocol import Evaluation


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
        from ifac.workflows.evaluation import protocol

        evaluation = protocol.evaluate(frame, spec, repeats, progress, report=bool(report))
    if as_json:
        print(json.dumps(evaluation.as_json(), indent=2, allow_nan=False))
    else:
        _print(evaluation)
    if report:
        from ifac.workflows.report.page import render

        with replacing(report) as file:
            file.write(render(evaluation, data.name).encode())
        note(f"Wrote {report}")


def _print(evaluation: "Evaluation") -> None:
    from ifac.core.rates import LEAST_ROWS
    from ifac.workflows.evaluation.figures import GROUP_RATES
    from ifac.workflows.evaluation.protocol import REVIEWERS

    results = evaluation.policies
    print(
        f"Splits: {len(evaluation.seeds)}. Held-out decisions, pooled: {evaluation.held_out:,}.\n"
        f"± is the standard deviation across splits; – is undefined, as on under {LEAST_ROWS} rows."
    )
    _print_headlines("Automated decisions", {k: r.automated for k, r in results.items()})
    for reviewer, habit in REVIEWERS.items():
        final = {kind: result.final[reviewer] for kind, result in results.items()}
        _print_headlines(f"Final decisions, if the reviewer {habit}", final)
    for kind, result in results.items():
        print(f"\nBy group under {kind}, with 95% intervals:")
        rows = [
            [
                group,
                f"{rates.abstention.cases:,}",
                *(
                    "–" if r.value is None else f"{r.value:.3f} ({r.lower:.2f}–{r.upper:.2f})"
                    for r in (getattr(rates, name) for name in GROUP_RATES)
                ),
            ]
            for group, rates in result.automated.groups.items()
        ]
        for title, suffix in (("Gap", "gap"), ("Standard deviation", "std")):
            pooled = (result.automated.pooled[f"{name}_{suffix}"] for name in GROUP_RATES)
            rows.append([title, "", *map(figure, pooled)])
        print_table(["Group", "Rows", *GROUP_RATES.values()], rows)
    for each in evaluation.notes:
        print(f"\nNote: {each}")


def _print_headlines(title: str, policies: dict[str, "Figures"]) -> None:
    from ifac.workflows.evaluation.figures import HEADLINES

    def cell(figures: "Figures", name: str) -> str:
        value, spread = figures.pooled[name], figures.spread[name]
        return figure(value) + ("" if value is None or spread is None else f" ±{spread:.3f}")

    print(f"\n{title}:")
    rows = ([text, *(cell(f, name) for f in policies.values())] for name, text in HEADLINES.items())
    print_table(["", *policies], rows)
