"""`ifac fit` and `ifac rules`."""

from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import (
    AsJson,
    Data,
    ModelFolder,
    Overrides,
    SpecFile,
    figure,
    note,
    print_table,
    steps,
)


def fit(
    data: Data,
    spec_file: SpecFile,
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    overrides: Overrides = None,
) -> None:
    """Fit a model on labelled rows, and print what was learned."""
    from ifac.files.reading import read_table
    from ifac.folder import refuse_to_replace
    from ifac.spec import read_spec

    spec = read_spec(spec_file, overrides or ())
    refuse_to_replace(out)
    with steps() as progress:
        progress(f"Reading {data}")
        frame = read_table(data, spec.fit_columns)
        from ifac import fitting
        from ifac.cli.summary import print_fit

        model, notes = fitting.fit(frame, spec, progress)
        model.save(out)
    print_fit(model)
    for each in notes:
        print(f"\nNote: {each}")
    note(f"Wrote {out}. It holds training records: keep it as private as the data.")


def rules(model: ModelFolder, as_json: AsJson = False) -> None:
    """List a model's rules, by highest slift."""
    import msgspec

    from ifac.folder import load
    from ifac.rules.rule import phrase

    found = load(model).rules
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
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
            "Slift",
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
                figure(rule.slift),
            ]
            for rule in found
        )
        print_table(header, rows, left=5)
