"""`ifac score`: here, on a Dask cluster, or as a job of a running service."""

from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import Data, ModelFolder


def score(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, typer.Option(help="A .csv, .parquet or .jsonl file to write.")],
) -> None:
    """Decide every row of a file."""
    from ifac.cli.scores import finish, progress_bar
    from ifac.folder import load
    from ifac.scoring import score_file

    loaded = load(model)
    with progress_bar() as progress:
        totals = score_file(loaded, data, out, progress)
    finish(totals, loaded.schema.groups)
