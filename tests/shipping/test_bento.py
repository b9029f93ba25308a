"""`ifac build`, and the Bento under BentoML's own commands."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import bentoml
import pytest
import yaml

from harness.applicants import people
from harness.machine import IFAC, ROOT
from harness.servers import free_port, make_keys, running
from tests.shipping.tracing import outbound, traced
from tests.support import ifac

BENTOML = str(Path(sys.executable).with_name("bentoml"))
#: No opt-out, and with BentoML's switch that logs each usage report instead of sending it.
REPORTING = {"BENTOML_DO_NOT_TRACK": "", "__BENTOML_DEBUG_USAGE": "true"}


def run(home, *command, cwd=None, status=0, **env):
    env = os.environ | {"BENTOML_HOME": str(home)} | env
    command = [*map(str, command)]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)) for path in found if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def built(model_folder, tmp_path_factory):
    """A Bento, built in a folder that is full of things that must stay out of it."""
    work, home = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("home")
    for name in ("data.csv", "ifac.db", "ifac-keys.toml", ".env", "service.py"):
        (work / name).write_text("raise SystemExit('private')")
    done = run(home, *traced(work / "trace", IFAC, "build", model_folder), cwd=work)
    (tag,) = done.stdout.splitlines()
    path = home.joinpath("bentos", *tag.split(":"))
    return SimpleNamespace(home=home, tag=tag, path=path, work=work, notes=done.stderr)


@pytest.fixture(scope="module")
def elsewhere(built, newer, tmp_path_factory):
    """Another store, with the Bento and then a newer model."""
    home = tmp_path_factory.mktemp("elsewhere")
    run(built.home, BENTOML, "export", built.tag, home / "export.bento")
    run(home, IFAC, "import", home / "export.bento")
    run(home, IFAC, "build", newer[1], "--out", home / "newer.bento")
    private = [*home.rglob("neighbours.npz"), home / "newer.bento"]
    assert len(private) > 2 and not any(path.stat().st_mode & 0o077 for path in private)
    return home


@pytest.fixture(scope="module")
def server(built, elsewhere, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("user"), free_port()
    (folder / "service.py").write_text("raise SystemExit('the wrong service')")
    (folder / "ifac.py").write_text("raise SystemExit('not the Bento\\'s own library')")
    keys, env = make_keys(folder / "ifac-keys.toml"), {"BENTOML_HOME": elsewhere} | REPORTING
    with running([BENTOML, "serve", built.tag, "--port", port], folder, port, env, keys) as server:
        yield server


def test_build_calls_nobody_and_says_what_the_bento_holds(built):
    assert outbound(built.work / "trace") == set()
    assert "training records" in built.notes


def test_the_bento_holds_the_code_and_the_pages_and_nothing_else(built):
    packages = ROOT / "ifac", ROOT / "service" / "ifac_service"
    wanted = {f"{package.name}/{name}" for package in packages for name in files(package)}
    wanted = {name for name in wanted if name.endswith(".py") or "/console/" in name}
    assert files(built.path / "src") == wanted | {"bentofile.yaml"}
    assert {name.partition("/")[0] for name in files(built.path)} == {
        *("README.md", "apis", "bento.yaml", "env", "src")
    }


def test_stored_models_are_for_their_owner_only(built, elsewhere):
    stored = [p for home in (built.home, elsewhere) for p in home.glob("models/*/*/folder")]
    assert len(stored) == 3
    for folder in stored:
        assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])


def test_its_container_is_pinned_reachable_and_quiet(built):
    dockerfile = (built.path / "env/docker/Dockerfile").read_text().splitlines()
    for setting in (
        "BENTOML_DO_NOT_TRACK=True",
        "BENTOML_HOST=0.0.0.0",
        "IFAC_REQUIRE_POSTGRES=true",
    ):
        assert f"ARG {setting}" in dockerfile
    assert "USER bentoml" in dockerfile
    requirements = (built.path / "env/python/requirements.txt").read_text().splitlines()
    assert all("==" in line for line in requirements)
    assert any(line.startswith("psycopg==") for line in requirements)
    (pinned,) = yaml.safe_load((built.path / "bento.yaml").read_text())["models"]
    assert not pinned["tag"].endswith(":latest")


def test_imported_beside_a_newer_model_it_gives_its_own_models_answers(server, model, newer):
    assert model.version != newer[0].version
    with bentoml.SyncHTTPClient(server.url, token=server.keys["score"]) as client:
        for number, person in enumerate(people(40)):
            expected = model.explain(person)
            assert server.predict(person, id=f"a{number}") == expected | {"id": f"a{number}"}
            assert client.predict(features=person, id=f"b{number}") == expected | {
                "id": f"b{number}"
            }
    assert server.get("/console/overview").is_success
    assert server.get("/console/style.css").is_success


def test_the_log_is_in_the_users_folder_and_not_in_the_bento(server, built, elsewhere):
    server.predict(people(1)[0])
    assert (server.folder / "ifac.db").stat().st_size
    assert files(elsewhere.joinpath("bentos", *built.tag.split(":"))) == files(built.path)


def test_it_listens_on_one_loopback_port_only(server):
    sockets = (each for process in server.processes() for each in process.net_connections())
    listening = {each.laddr for each in sockets if each.status == "LISTEN"}
    assert listening == {("127.0.0.1", server.port)}


def test_it_reports_no_usage_where_bentoml_alone_would(server, elsewhere):
    alone = run(elsewhere, BENTOML, "list", **REPORTING)
    assert "Tracking Payload" in alone.stdout + alone.stderr
    assert server.stop() == 0
    messages = [json.loads(line)["message"] for line in server.log.read_text().splitlines()]
    assert any("BentoServer" in message for message in messages)
    assert not any("Tracking" in message for message in messages)


@pytest.mark.parametrize("command", ["ifac", "bentoml"])
def test_a_server_that_cannot_start_says_why(command, built, model_folder, tmp_path):
    damaged = shutil.copytree(model_folder, tmp_path / "damaged")
    (damaged / "rules.json").write_text("[]")

    def error(folder=model_folder, port=None, **env):
        serve = [IFAC, "serve", folder] if command == "ifac" else [BENTOML, "serve", built.tag]
        env |= {"IFAC_MODEL": str(folder)}
        done = run(built.home, *serve, "--port", port or free_port(), cwd=tmp_path, status=1, **env)
        (line,) = done.stderr.splitlines()
        return line

    assert error(IFAC_AUTH="on").startswith("Error: there are no keys in")
    assert "rules.json does not match its checksum" in error(damaged, IFAC_AUTH="off")
    assert error(IFAC_WORKERS="many").startswith("Error: IFAC_WORKERS")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in error(port=busy.getsockname()[1], IFAC_AUTH="off")


def test_build_refuses_a_folder_that_is_no_model(tmp_path):
    env = os.environ | {"BENTOML_HOME": str(tmp_path / "home")}
    assert "is not a model folder" in ifac("build", tmp_path, status=1, env=env).stderr


def test_bentoml_serves_and_builds_from_the_checkout(built, model, model_folder, tmp_path):
    env, port = {"BENTOML_HOME": built.home, "IFAC_AUTH": "off"}, free_port()
    env["IFAC_DATABASE_URL"] = f"sqlite:///{tmp_path}/ifac.db"
    serve = [BENTOML, "serve", "--working-dir", ROOT, "--port", port]
    with running(serve, tmp_path, port, env | {"IFAC_MODEL": model_folder}) as server:
        assert server.predict(people(1)[0])["model"] == model.version
    printed = run(built.home, BENTOML, "build", "--output", "tag", cwd=ROOT).stdout
    tag = printed.strip().rpartition("__tag__:")[2]
    with running([BENTOML, "serve", tag, "--port", port], tmp_path, port, env) as server:
        assert server.predict(people(1)[0])["model"] == model.version
        assert server.get("/console").is_success


def test_a_users_own_service_module_does_not_break_the_command(tmp_path):
    (tmp_path / "service.py").write_text("raise SystemExit('the wrong service')")
    assert "serve" in ifac("--help", env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout
