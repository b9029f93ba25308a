"""`ifac keys`: make, list and revoke the service's keys."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ifac.cli.terminal import note, print_table

app = typer.Typer(help="Make, list and revoke keys.", no_args_is_help=True, rich_markup_mode=None)
KeysFile = Annotated[
    Path | None, typer.Option("--file", help="By default IFAC_KEYS_FILE, or ifac-keys.toml.")
]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="Whose key it is; the log records this.")],
    role: Annotated[Literal["score", "review", "monitor", "admin"], typer.Option()],
    file: KeysFile = None,
) -> None:
    """Make a key, and print it."""
    from ifac_service.auth.keys import add_key

    print(add_key(path := _path(file), name, role))
    note(f"Only its hash is in {path}, so the key cannot be shown again.")


@app.command("list")
def list_keys(file: KeysFile = None) -> None:
    """List the keys."""
    from ifac_service.auth.keys import read_keys

    rows = ([k.id, k.name, k.role, str(k.created or "")] for k in read_keys(_path(file)))
    print_table(["Id", "Name", "Role", "Created"], rows, left=4)


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(help="A name, for all its keys, or one key's id.")],
    file: KeysFile = None,
) -> None:
    """Revoke keys. A running service notices within a second."""
    from ifac_service.auth.keys import revoke_keys

    print(f"Keys revoked: {revoke_keys(_path(file), name)}")


def _path(file: Path | None) -> Path:
    from ifac_service.domain.settings import read_settings

    return read_settings(keys_file=file).keys_file
