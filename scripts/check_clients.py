"""Calls a real server with KServe's and Triton's own clients, in an environment of their own.

python -m scripts.check_clients
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.applicants import fitted, people
from harness.servers import make_keys, serving

CALLER = Path(__file__).with_name("protocol_clients.py")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, uv = Path(name), [sys.executable, "-m", "uv"]
        python = folder / "clients" / "bin" / "python"
        subprocess.run(
            [*uv, "venv", "-q", "--no-project", "-p", sys.executable, python.parents[1]], check=True
        )
        subprocess.run(
            [*uv, "pip", "install", "-q", "-p", python, "kserve", "tritonclient[http]"], check=True
        )
        fitted().save(folder / "model")
        keys, rows = make_keys(folder / "ifac-keys.toml"), people(50)
        rows[1]["race"] = rows[2]["income"] = None
        with serving(folder / "model", folder, keys=keys) as server:
            answers = [server.predict(row) for row in rows]
            task = {"port": server.port, "key": keys["score"], "rows": rows, "answers": answers}
            subprocess.run([python, CALLER], input=json.dumps(task), text=True, check=True)


if __name__ == "__main__":
    main()
