"""`ifac init`."""

from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import Data, Decimal, note
from ifac.core.errors import IfacError


def init(
    data: Data,
    target: Annotated[str, typer.Option(help="The column of labels.")],
    favourable: Annotated[str, typer.Option(help="The label that is good for the person.")],
    reference: Annotated[
        list[str],
        typer.Option(
            metavar="COLUMN=VALUE",
            help="A sensitive column, and its value in the reference group; repeatable.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The spec to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing spec.")] = False,
    decimal: Decimal = None,
) -> None:
    """Write a commented spec for a file."""
    from ifac.data.reading import read_table
    from ifac.data.writing import replacing
    from ifac.workflows.spec_template import draft

    values: dict[str, str] = {}
    for each in reference:
        name, _, value = map(str.strip, each.partition("="))
        if not name or not value:
            raise IfacError(f"--reference takes COLUMN=VALUE, not {each!r}")
        if name in values:
            raise IfacError(f"--reference names {name!r} twice; the reference group has one value")
        values[name] = value
    frame = read_table(data, [target, *values], others=True, decimal=decimal)
    toml, notes = draft(frame, target, favourable, values)
    if out.is_file() and out.samefile(data):
        raise IfacError(f"{out} is the input; choose another file for the spec")
    if out.is_file() and not force and out.read_bytes() not in (b"", toml.encode()):
        raise IfacError(f"{out} exists, and may hold your edits. Add --force to replace it")
    with replacing(out) as file:
        file.write(toml.encode())
    for each in notes:
        print(f"Note: {each}")
    note(f"Wrote {out}. Check it, then run `ifac audit` or `ifac fit`.")
