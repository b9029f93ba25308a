"""The app and the commands, in this process."""

import json

from litestar.testing import TestClient
from typer.testing import CliRunner

from harness.servers import wait_for
from ifac_service.app import create_app
from ifac_service.cli import app
from ifac_service.domain.settings import Settings


def run(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def client_of(model_folder, url, *, runs_jobs=False):
    settings = Settings(model=model_folder, database_url=url, auth="off")
    return TestClient(create_app(settings, runs_jobs=runs_jobs), "http://127.0.0.1")


def run_job(client, frame, **headers):
    """The finished job."""
    headers |= {"content-type": "text/csv"}
    id = client.post("/jobs", content=frame.to_csv(index=False), headers=headers).json()["id"]
    return wait_for(lambda: (job := client.get(f"/jobs/{id}").json())["finished"] and job)
