"""`ifac score --scheduler`, on a real cluster of two workers."""

import os
import signal
import subprocess

import pandas as pd
import pytest

from harness.applicants import applicants
from harness.machine import IFAC
from harness.servers import wait_for
from tests.support import ifac


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as started, started.get_client() as client:
        yield client


def test_killing_a_worker_loses_nothing(cluster, model, model_folder, tmp_path):
    frame, out = applicants(120_000, seed=2), tmp_path / "out"
    (tmp_path / "in").mkdir()
    for part in range(24):
        frame[part * 5000 : (part + 1) * 5000].to_parquet(tmp_path / "in" / f"{part:02}.parquet")
    (tmp_path / "in" / "_SUCCESS").touch()
    pids = list(cluster.run(os.getpid).values())
    arguments = [
        model_folder,
        tmp_path / "in",
        "--out",
        out,
        "--scheduler",
        cluster.scheduler.address,
    ]
    with subprocess.Popen(
        [IFAC, "score", *arguments], stdout=subprocess.PIPE, text=True
    ) as command:
        wait_for(lambda: list(tmp_path.glob(".out-*/*.parquet")))
        os.kill(pids[0], signal.SIGKILL)
        assert not out.exists()
        assert "120,000 of 120,000" in command.communicate(timeout=200)[0]
    assert command.returncode == 0 and len(list(out.iterdir())) == 24
    expected = model.decide(frame)
    pd.testing.assert_frame_equal(pd.read_parquet(out).drop(columns="error"), expected)
    assert "exists" in ifac("score", *arguments, status=1).stderr


def test_a_bad_file_leaves_no_output(cluster, model_folder, tmp_path):
    (tmp_path / "in").mkdir()
    applicants(10).drop(columns="job").to_parquet(tmp_path / "in" / "a.parquet")
    arguments = "--out", tmp_path / "out", "--scheduler", cluster.scheduler.address
    assert (
        "no column 'job'"
        in ifac("score", model_folder, tmp_path / "in", *arguments, status=1).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
