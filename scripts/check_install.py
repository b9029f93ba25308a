"""Installs the wheel and the git URL into clean environments, and runs the demo and a build there.

python -m scripts.check_install [PYTHON ...]

Each PYTHON is a version or a path; 3.14 by default. The git URL is this checkout's HEAD.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from harness.applicants import fitted
from harness.machine import ROOT
from harness.servers import free_port, running


def uv(*arguments: object, cwd: Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], cwd=cwd, check=True)


def check(python: str, source: str, model: Path) -> str:
    """Returns the demo's answer to the request that it prints."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        uv("venv", "--python", python, "env", cwd=folder)
        uv("pip", "install", "--python", "env", source, cwd=folder)
        (folder / "service.py").write_text("raise SystemExit('the wrong service')")
        ifac = folder / "env/bin/ifac"
        with running([ifac, "demo", "--port", port], folder, port) as server:
            (curl,) = (line for line in server.log.read_text().splitlines() if " curl " in line)
            answer = server.ok("POST", "/predict", json=json.loads(shlex.split(curl)[-1]))
            assert answer["reason"] == "unfair_certain", answer
            for page in ("/console", "/console/overview", "/console/style.css"):
                server.get(page).raise_for_status()
            assert server.stop() == 0
        env = os.environ | {"BENTOML_HOME": str(folder / "bentoml")}
        subprocess.run([ifac, "build", model], cwd=folder, env=env, check=True, capture_output=True)
        assert list(folder.glob("bentoml/bentos/*/*/src/ifac_service/console/templates/*.html"))
    return f"{answer['model']} answered {answer['action']}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        fitted().save(model := Path(name, "model"))
        uv("build", "--out-dir", name, cwd=ROOT)
        (wheel,) = Path(name).glob("*.whl")
        for python in sys.argv[1:] or ["3.14"]:
            for kind, source in (("wheel", str(wheel)), ("git URL", f"git+{ROOT.as_uri()}")):
                print(f"Python {python}, {kind}: {check(python, source, model)}", flush=True)


if __name__ == "__main__":
    main()
