"""Runs the tutorial's code blocks, in order, in an empty folder."""

import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from harness.machine import IFAC, ROOT, program
from harness.servers import free_port, running
from ifac import load


@pytest.mark.filterwarnings("ignore:These rows must be")
def test_it_goes_from_an_audit_through_shadow_mode_to_enforcement(tmp_path, monkeypatch):
    program("curl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(IFAC).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port, printed = free_port(), ""
    page = re.sub(r"\b3000\b", str(port), (ROOT / "docs/tutorial.md").read_text())
    with ExitStack() as stack:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
            if language == "python":
                exec(code, {})
            elif language == "text":
                assert code.strip() in printed
            elif language == "toml":
                spec = Path("spec.toml")
                spec.write_text(spec.read_text().replace('kind = "xgboost"\n', code))
            elif code.startswith("ifac serve"):
                stack.close()
                stack.enter_context(running(shlex.split(code), tmp_path, port))
            else:
                done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed = done.stdout

    answer, decisions = json.loads(Path("answer.json").read_text()), pd.read_csv("decisions.csv")
    assert answer["model"] == load("model").version
    assert answer["explanation"]["rules"]
    served = pd.read_csv("served.csv")
    assert served.decision.equals(served.prediction)
    assert all(
        load(name).version in Path("period.html").read_text() for name in ("shadow", "model")
    )
    recent = pd.read_csv("recent.csv", sep=";")
    expected = joblib.load("pipeline.joblib").predict_proba(recent)[:, 1]
    assert decisions.id.equals(recent.case_id)
    for result, reviewed in ((decisions, 0.05), (load("model-from-python").decide(recent), 0.2)):
        known = result.reason != "unseen_value"
        assert known.mean() > 0.999
        np.testing.assert_allclose(result.probability[known], expected[known], 0, 1e-5)
        assert (result.action == "abstain").mean() == pytest.approx(reviewed, abs=0.02)
