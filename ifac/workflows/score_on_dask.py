"""Scores a folder of Parquet files on a Dask cluster, one task for each file."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from ifac.core.errors import IfacError
from ifac.model.model import Model
from ifac.model.model_folder import Files
from ifac.workflows.progress import RowProgress, no_progress
from ifac.workflows.score import NO_ROWS, Totals, score_file


def score_on_cluster(
    files: Files, source: Path, out: Path, scheduler: str, progress: RowProgress = no_progress
) -> Totals:
    """Mirrors `source` in the new folder `out`. Every worker must see both under these paths."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise IfacError("--scheduler needs Dask: install IFAC with its `dask` extra") from None
    source, out = source.resolve(), out.resolve()
    # Names that start with _ or . are the markers and scraps of the program that wrote the folder.
    names = sorted(
        name
        for name in (
            path.relative_to(source) for path in source.rglob("*.parquet") if path.is_file()
        )
        if not any(part.startswith(("_", ".")) for part in name.parts)
    )
    if not names:
        raise IfacError(f"--scheduler takes a folder of .parquet files, and {source} is none")
    if out.exists():
        raise IfacError(f"{out} exists; --scheduler writes a new folder")
    starts = [0]
    for name in names:
        try:
            starts.append(starts[-1] + pyarrow.parquet.read_metadata(source / name).num_rows)
        except pa.ArrowException as error:
            raise IfacError(f"{source / name}: {error}") from None
    out.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    try:
        with Client(scheduler) as client:
            # A task, unlike scattered data, is run again if the worker that holds it dies.
            model = client.submit(_identity, list(files.items()), pure=False)
            tasks = [
                client.submit(_score, model, source / name, work / name, start, pure=False)
                for name, start in zip(names, starts, strict=False)
            ]
            totals = NO_ROWS
            for task in as_completed(tasks):
                totals += task.result()
                progress(totals.rows)
        for scrap in work.rglob(".*"):
            scrap.unlink()
        work.rename(out)
    except KilledWorker as error:
        raise IfacError(f"the cluster's workers keep dying: {error}") from None
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return totals


def _identity(files: list[tuple[str, bytes]]) -> Files:
    return dict(files)


def _score(files: Files, source: Path, out: Path, first_row: int) -> Totals:
    return score_file(Model.from_files(files), source, out, first_row=first_row)
