"""Starts IFAC and its peers. The peers get the bare XGBoost model, and input already encoded."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.machine import IFAC, ROOT
from harness.postgres import Postgres
from harness.servers import free_port, make_keys, running, serving
from loadtests.load import Target
from loadtests.tasks import Task

#: More than a run sends, so that no request is sent twice in one.
BODIES = 120_000
#: Beside BentoML, MLServer would resolve to an old version.
MLSERVER = ROOT / ".tools" / "mlserver"


@contextmanager
def ifac(task: Task, postgres: Postgres | None = None) -> Iterator[Target]:
    """With default settings and keys, on SQLite or on a new database of `postgres`."""
    arguments = ["--database", postgres.database()] if postgres else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        keys = make_keys(folder / "ifac-keys.toml")
        with serving(task.saved(folder), folder, *arguments, keys=keys) as server:
            yield Target.of(server, "/predict", task.requests(BODIES))


@contextmanager
def default_bentoml(task: Task) -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as name:
        rows, port = _export(task, Path(name)), free_port()
        command = [Path(IFAC).with_name("bentoml"), "serve", "bare:Bare", "--host", "127.0.0.1"]
        command += ["--port", port, "--working-dir", Path(__file__).parent]
        env = {"BARE_MODEL": f"{name}/model.json", "BENTOML_HOME": name}
        with running(command, name, port, env | {"BENTOML_DO_NOT_TRACK": "True"}) as server:
            yield Target.of(server, "/predict", ({"row": row} for row in rows))


@contextmanager
def mlserver(task: Task, **model_settings: object) -> Iterator[Target]:
    """Without its worker pool, debug log, metrics and compression, each of which slows it."""
    if not (MLSERVER / "bin" / "mlserver").exists():
        uv = os.environ.get("UV", str(ROOT / ".tools" / "bin" / "uv"))
        subprocess.run(
            [uv, "venv", "-q", "--clear", "--no-project", "-p", "3.11", MLSERVER], check=True
        )
        install = [uv, "pip", "install", "-q", "-p", MLSERVER]
        subprocess.run(
            [
                *install,
                "mlserver==1.7.1",
                "httptools",
                "uvloop<0.22",
                "xgboost-cpu",
                "scikit-learn",
            ],
            check=True,
        )
        # Its own requirement would bring XGBoost's CUDA build.
        subprocess.run([*install, "--no-deps", "mlserver-xgboost==1.7.1"], check=True)
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        rows = _export(task, folder)
        settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
        settings |= {
            "parallel_workers": 0,
            "debug": False,
            "metrics_endpoint": None,
            "gzip_enabled": False,
        }
        model = {"name": "bare", "implementation": "mlserver_xgboost.XGBoostModel"}
        model |= {"parameters": {"uri": "model.json"}} | model_settings
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "model-settings.json").write_text(json.dumps(model))
        command = [MLSERVER / "bin" / "mlserver", "start", folder]
        with running(
            command, folder, port, {"OMP_NUM_THREADS": 1}, probe="/v2/models/bare/ready"
        ) as server:
            tensor = {"name": "x", "shape": [1, len(rows[0])], "datatype": "FP32"}
            documents = ({"inputs": [tensor | {"data": row}]} for row in rows)
            yield Target.of(server, "/v2/models/bare/infer", documents)


def _export(task: Task, folder: Path) -> list[list[float]]:
    task.pipeline[-1].save_model(folder / "model.json")
    return task.pipeline[0].transform(task.rows(BODIES // 4)).tolist()
