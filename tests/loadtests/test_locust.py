"""The Locust file works for a model that it has never seen."""

import os
import subprocess
from pathlib import Path

import pandas as pd

from harness.machine import IFAC, ROOT
from harness.servers import make_keys, serving


def test_the_mix_runs_without_a_failure(model_folder, tmp_path):
    keys = make_keys(tmp_path / "ifac-keys.toml")
    with serving(model_folder, tmp_path, keys=keys) as server:
        command = [Path(IFAC).with_name("locust"), "-f", ROOT / "loadtests" / "locustfile.py"]
        command += [
            "-H",
            server.url,
            "--headless",
            "-u",
            "20",
            "-r",
            "20",
            "-t",
            "5s",
            "--csv",
            "run",
        ]
        env = os.environ | {"IFAC_KEY": keys["admin"]}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    calls = pd.read_csv(tmp_path / "run_stats.csv").set_index("Name")
    assert calls["Failure Count"].sum() == 0 and calls["Request Count"]["/predict"] > 0
