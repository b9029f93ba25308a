"""`ifac serve`, `ifac demo`, `ifac build` and `ifac import`."""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import ModelFolder, note, steps
from ifac_service.cli.options import DatabaseUrl

Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    model: ModelFolder,
    host: Annotated[str, typer.Option(help="The IP address to listen on.")] = "127.0.0.1",
    port: Port = 3000,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes; 1 by default.")] = None,
    database: DatabaseUrl = None,
) -> None:
    """Serve a model with BentoML."""
    from ifac_service.bento.launch import launch

    launch(model, host, port, workers=workers, database_url=database)


def demo(
    port: Port = 3000,
    out: Annotated[Path, typer.Option(help="A folder for its spec and data.")] = Path("ifac-demo"),
) -> None:
    """Fit on the bundled UCI Adult data, and serve it with some history."""
    from ifac_service.bento.address import check_address
    from ifac_service.bento.launch import launch
    from ifac_service.demo.history import set_up

    check_address("127.0.0.1", port)
    with tempfile.TemporaryDirectory(prefix="ifac-demo-") as folder:
        model, database = Path(folder, "model"), f"sqlite:///{folder}/ifac.db"
        with steps() as progress:
            request = set_up(model, out, database, progress)
        url = f"http://127.0.0.1:{port}"
        print(f"\nAsk for a decision:\n\n  curl {url}/predict {request}\n")
        files = [out / "adult.csv", "--spec", out / "adult.toml", "--out", out / "model"]
        print(f"Change the spec, and fit again:\n\n  ifac fit {shlex.join(map(str, files))}\n")
        print(f"Review cases at {url}/console\n", flush=True)
        note("The demo's records are deleted when it stops. Ctrl-C stops it.")
        launch(model, "127.0.0.1", port, database_url=database)


def build(
    model: ModelFolder,
    out: Annotated[Path | None, typer.Option(help="A .bento file to export it to.")] = None,
) -> None:
    """Build a Bento that serves a model, and print its tag."""
    from ifac_service.bento.build import build_bento

    print(build_bento(model, out))
    note("The Bento holds the model's training records: keep it as private as the data.")


def import_bento(file: Annotated[Path, typer.Argument(help="An exported Bento.")]) -> None:
    """Import a Bento, readable by its owner only, and print its tag."""
    from ifac_service.bento import build

    print(build.import_bento(file))
