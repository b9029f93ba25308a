"""Clocks and tables that the benchmarks share."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works: Callable[[], object], runs: int = 5) -> list[float]:
    """Each work's median time, from runs that alternate, since machines are noisy."""
    times = [[seconds(work) for work in works] for _ in range(runs)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def command(*arguments: object) -> float:
    """Runs a command to its end, and returns its peak memory in MiB."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, arguments)], **quiet) as process:
        peak = 0.0
        # A child's own ru_maxrss would start from this process's size.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak = max(peak, peak_memory(process.pid))
            time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{arguments} ended with status {process.returncode}")
    return peak


def peak_memory(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return sum(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row at a time."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
    return str(value)
