"""Helpers that tests share: made-up applicants, the command line, and what a machine may lack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ifac.fitting import fit
from ifac.spec import parse_spec

ROOT = Path(__file__).parent.parent
IFAC = str(Path(sys.executable).with_name("ifac"))

SPEC = {
    "target": "loan",
    "favourable": "granted",
    "sensitive": ["sex", "race"],
    "reference": {"sex": "Male", "race": "White"},
    "features": {
        "income": {"kind": "numeric"},
        "education": {"kind": "ordinal", "levels": ["School", "College", "Degree"]},
        "job": {"kind": "nominal", "weight": 0.5},
    },
    "model": {"kind": "logistic", "use_sensitive": True},
    "policy": {"unfair_reject_weight": 0.2},
}


def applicants(count=4000, seed=0):
    """Made-up loan applicants, whose labels favour men. `score` is the true probability."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "sex": random.choice(["Male", "Female"], count),
            "race": random.choice(["White", "Black"], count, p=[0.7, 0.3]),
            "income": random.normal(40, 12, count).round(1),
            "education": random.choice(["School", "College", "Degree"], count),
            "job": random.choice(["Sales", "Care", "Trade", "Office"], count),
        }
    )
    rank = frame.education.map({"School": -1, "College": 0, "Degree": 1})
    logit = (frame.income - 40) / 12 + 0.7 * rank + 2 * (frame.sex == "Male") - 1.2
    frame["score"] = (1 / (1 + np.exp(0.4 * (frame.race == "Black") - logit))).round(4)
    frame["loan"] = np.where(random.random(count) < frame.score, "granted", "refused")
    return frame


def fitted(frame=None, **changes):
    """A model of the applicants, with tables or keys of `SPEC` replaced."""
    return fit(applicants() if frame is None else frame, parse_spec(SPEC | changes))[0]


def ifac(*arguments, status=0, **options):
    """Runs the real command, and checks its exit status and that it printed no traceback."""
    command = [IFAC, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def lacking(what):
    """Skips the test, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or lacking(name)


def shared_dir():
    folder = os.environ.get("IFAC_SHARED_DIR")
    if not folder or not Path(folder, "conformance").is_dir():
        lacking("the reference data in IFAC_SHARED_DIR")
    return Path(folder).resolve()
