"""Installs the lowest version of each dependency that `pyproject.toml` allows, and runs the tests.

python -m scripts.check_lower_bounds [PYTEST ARGUMENTS]

The test tools come in whatever versions suit them. By default the whole suite runs.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from harness.machine import ROOT
from scripts.check_install import uv


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    needed = [*project["project"]["dependencies"], *(n for each in extras.values() for n in each)]
    # Pinned, so that a bound that another package overrules fails to resolve.
    lowest = [each.replace(">=", "==") for each in needed]
    tools = project["dependency-groups"]["dev"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        uv("venv", "--python", "3.11", "env", cwd=folder)
        uv("pip", "install", "--python", "env", "--editable", ROOT, *lowest, *tools, cwd=folder)
        tests = [folder / "env/bin/pytest", "-n", "2", "--dist", "loadfile", *sys.argv[1:]]
        sys.exit(subprocess.run(tests, cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
