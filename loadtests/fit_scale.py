"""How `ifac fit` grows with the rows: `python -m loadtests.fit_scale [ROWS ...]`.

Each size runs the real command in a process of its own, on a CSV file of 30 mixed features.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import tomli_w

FEATURES = 30
SIZES = (100_000, 1_000_000)


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    gib: float


def write_table(rows: int, folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.csv

    from loadtests.generators import mixed_table

    frame, spec = mixed_table(rows, FEATURES)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), folder / "data.csv")
    (folder / "spec.toml").write_text(tomli_w.dumps(spec))


def measure(rows: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so this process stays small.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_table, (rows, Path(folder)))
        ifac = Path(sys.executable).with_name("ifac")
        command = [str(ifac), "fit", "data.csv", "--spec", "spec.toml", "--out", "model"]
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"ifac fit failed on {rows:,} rows")
        gib = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, gib)


def main() -> None:
    sizes = [int(each) for each in sys.argv[1:]] or SIZES
    costs = [measure(rows) for rows in sizes]
    for rows, cost in zip(sizes, costs, strict=True):
        print(
            f"{rows:>9,} rows: {cost.wall:6.1f} s wall ({cost.wall / costs[0].wall:4.1f}×), "
            f"{cost.cpu:6.1f} s CPU ({cost.cpu / costs[0].cpu:4.1f}×), {cost.gib:.2f} GiB at peak"
        )


if __name__ == "__main__":
    main()
