"""`ifac score`: here, on a Dask cluster, or as a job of a running service."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ifac.cli.terminal import Decimal, note
from ifac.core.errors import IfacError

if TYPE_CHECKING:
    from ifac.workflows.score import Summary

#: How long the service may be away, as for a restart, before the command gives up.
OUTAGE_SECONDS = 600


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
            version = model_folder.read_manifest(files).version if files else None
            options = {"review": review, "idempotency_key": idempotency_key, "decimal": decimal}
            summary = _run_job(server, version, data, out, options, progress)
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


def _run_job(
    url: str,
    version: str | None,
    data: Path,
    out: Path,
    options: dict[str, Any],
    progress: Callable[[int, int], object],
) -> Summary:
    """The service must serve `version`, if that is given. `options` are those of `score_file`."""
    import msgspec

    from ifac.client import Client, ServiceError
    from ifac.client.answers import Job as Progress
    from ifac.workflows.score import Summary
    from ifac_service.domain.records import Job

    was_paused = False

    def show(job: Progress) -> None:
        nonlocal was_paused
        progress(job["done"], job["rows"])
        if job["paused"] and not was_paused:
            note("The job waits, since automated decisions are paused.")
        was_paused = job["paused"]

    # Someone who mistyped the address should hear soon. A run with a key is an unattended one.
    with Client(url, retry_seconds=OUTAGE_SECONDS if options["idempotency_key"] else 10) as client:
        try:
            served = client.model()["version"]
        except ServiceError as error:
            hint = " `ifac score` reads the key from IFAC_KEY." if error.status == 401 else ""
            raise IfacError(f"{error}{hint}") from None
        if version not in (None, served):
            raise IfacError(f"{url} serves the model {served}, not {version}")
        client.retry_seconds = OUTAGE_SECONDS
        job = msgspec.convert(client.score_file(data, out, progress=show, **options), Job)
    return Summary(job.rows, job.failed, None, job.stages, job.unseen)
