"""A real Prometheus, and the project's alert rules."""

import subprocess
from contextlib import contextmanager

import httpx
import yaml

from harness.machine import ROOT, program
from harness.servers import free_port, wait_for

MONITORING = ROOT / "monitoring"
RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}


def promtool(*arguments, **options):
    command = [program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def prometheus(folder, config):
    """Yields a function that calls its API. Its data is in `folder`/data."""
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (
        subprocess.Popen(
            [*command, f"--web.listen-address={address}", "--log.level=error"], cwd=folder
        ) as process,
        httpx.Client(base_url=f"http://{address}", timeout=60, trust_env=False) as http,
    ):

        def ask(path, **parameters):
            response = http.get(f"/api/v1/{path}", params=parameters)
            assert response.is_success, response.text
            return response.json()["data"]

        try:
            wait_for(lambda: http.get("/-/ready").is_success)
            yield ask
        finally:
            process.kill()
