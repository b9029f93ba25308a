"""`ifac score`: here, on a Dask cluster, or as a job of a running service."""

from pathlib import Path
from typing import Annotated

import typer

from ifac.cli.terminal import Decimal
from ifac.core.errors import IfacError


def score(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL DATA", help="A model folder and a file of rows."),
    ],
    out: Annotated[Path, typer.Option(help="A .csv, .parquet or .jsonl file to write.")],
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Run as a job there, with the key in IFAC_KEY; MODEL is optional."
        ),
    ] = None,
    review: Annotated[bool, typer.Option("--review", help="Queue the job's abstentions.")] = False,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A second run with it takes up the same job.")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on Dask; DATA and --out are Parquet folders."),
    ] = None,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Add the features that led to each refusal.")
    ] = False,
    decimal: Decimal = None,
) -> None:
    """Decide every row of a file. The exit status is 3 if some rows were bad, or most unseen."""
    if len(paths) != 2 and not (server and len(paths) == 1):
        raise typer.BadParameter("give a model folder and a file")
    job_options_without_server = (review or idempotency_key) and not server
    if job_options_without_server or (server and scheduler):
        raise typer.BadParameter(
            "--review and --idempotency-key need --server; --scheduler cannot have it"
        )
    if reasons and server:
        raise typer.BadParameter(
            "--reasons runs the model here. For a job's row, ask /decisions/{id}/reasons"
        )
    from ifac.cli.score_summary import finish, progress_bar
    from ifac.model import model_folder

    data = paths[-1]
    if out.exists() and data.exists() and out.samefile(data):
        raise IfacError(f"{out} is the input; choose another file for the output")
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise IfacError(f"{out} is inside the input; choose another place for the output")
    files = model_folder.read(paths[0]) if len(paths) == 2 else {}
    with progress_bar() as progress:
        if server:
            from ifac_service.jobs.client import run_job

            version = model_folder.read_manifest(files).version if files else None
            summary = run_job(
                server, data, out, version, review, idempotency_key, decimal, progress
            )
        else:
            from ifac.model.model import Model
            from ifac.workflows.score import score_file
            from ifac.workflows.score_on_dask import score_on_cluster

            model = Model.from_files(files)
            if scheduler:
                totals = score_on_cluster(
                    files, data, out, scheduler, progress, decimal, reasons=reasons
                )
            else:
                totals = score_file(model, data, out, progress, decimal, reasons=reasons)
            summary = totals.summary(model.schema.grouping)
    finish(summary)
