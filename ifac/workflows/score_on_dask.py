"""Scores a folder of Parquet files on a Dask cluster, one task for each file."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from ifac.core.errors import IfacError
from ifac.core.numbers import DecimalMark
from ifac.data.formats.header import Wanted
from ifac.data.formats.parquet import Part, parts_of, read_part
from ifac.data.reading import naming, with_decimal
from ifac.model.model import Model
from ifac.model.model_folder import Files
from ifac.workflows.progress import RowProgress, no_progress
from ifac.workflows.score import NO_ROWS, Totals, columns_to_score, score_frames


def score_on_cluster(
    files: Files,
    source: Path,
    out: Path,
    scheduler: str,
    progress: RowProgress = no_progress,
    decimal: DecimalMark | None = None,
    *,
    reasons: bool = False,
) -> Totals:
    """Mirrors `source` in the new folder `out`. Every worker must see both under these paths."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise IfacError("--scheduler needs Dask: install IFAC with its `dask` extra") from None
    source, out = source.resolve(), out.resolve()
    if not source.is_dir():
        raise IfacError(f"--scheduler takes a folder of Parquet files, and {source} is none")
    if out.exists():
        raise IfacError(f"{out} exists; --scheduler writes a new folder")
    with naming(source):
        parts = parts_of(source)
    starts = [0]
    for part in parts:
        with naming(part.path):
            starts.append(starts[-1] + pyarrow.parquet.read_metadata(part.path).num_rows)
    names = [str(part.path.relative_to(source)).removesuffix(".parquet") for part in parts]
    out.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    try:
        with Client(scheduler) as client:
            # A task, unlike scattered data, is run again if the worker that holds it dies.
            model = client.submit(_identity, list(files.items()), pure=False)
            tasks = [
                client.submit(
                    _score,
                    model,
                    part,
                    work / f"{name}.parquet",
                    start,
                    decimal,
                    reasons,
                    pure=False,
                )
                for part, name, start in zip(parts, names, starts, strict=False)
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


def _score(
    files: Files, part: Part, out: Path, first_row: int, decimal: DecimalMark | None, reasons: bool
) -> Totals:
    model = Model.from_files(files)

    def frames() -> Iterator[pd.DataFrame]:
        with naming(part.path):
            for frame in read_part(part, Wanted(columns_to_score(model)), first_row + 1):
                yield with_decimal(frame, decimal)

    return score_frames(model, frames(), out, first_row=first_row, reasons=reasons)
