"""`ifac fit` and `ifac rules`."""

from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Data,
    Decimal,
    ModelFolder,
    Overrides,
    SpecFile,
    figure,
    note,
    print_json,
    print_table,
    steps,
)


def fit(
    data: Data,
    spec_file: SpecFile,
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    overrides: Overrides = None,
    decimal: Decimal = None,
) -> None:
    """Fit a model on labelled rows, and print what was learned."""
    from ifac.core.spec import read_spec
    from ifac.data.exports import read_all_people
    from ifac.model.model_folder import refuse_to_replace

    spec = read_spec(spec_file, overrides or ())
    refuse_to_replace(out)
    with steps() as progress:
        progress(f"Reading {data}")
        frame = read_all_people(
            data, spec.fit_columns, aliases=spec.export_aliases, decimal=decimal
        )
        from ifac.cli.fit_summary import print_conclusion, print_fit
        from ifac.workflows.fit import fit as fit_model

        model, notes = fit_model(frame, spec, progress)
        model.save(out)
    for each in notes:
        print(f"Note: {each}\n")
    print_fit(model)
    note(f"Wrote {out}. It holds training records: keep it as private as the data.")
    print_conclusion(model)


def rules(model: ModelFolder, as_json: AsJson = False) -> None:
    """List a model's rules, in the order in which they apply."""

    from ifac.model.model import load
    from ifac.rules.rule import phrase

    loaded = load(model)
    found, matched = loaded.rules, loaded.spec.method == "matched"
    if as_json:
        print_json(found)
    elif not found:
        print("No rules: the base model was not seen to treat any subgroup differently.")
    else:
        header = [
            "Id",
            "Source",
            "Group",
            "Conditions",
            "Prediction",
            "In group",
            "Others",
            "Odds ratio" if matched else "Slift",
        ]
        rows = (
            [
                rule.id,
                rule.source,
                phrase(rule.group),
                phrase(rule.conditions) if rule.conditions else "(none)",
                str(rule.prediction),
                f"{rule.hits}/{rule.cases}",
                f"{rule.other_hits}/{rule.other_cases}",
                figure(rule.odds_ratio if matched else rule.slift),
            ]
            for rule in found
        )
        print_table(header, rows, left=5)
