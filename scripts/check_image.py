"""Builds the image with a small model in it, runs it, and asks it for a decision.

python -m scripts.check_image [--engine buildah] [--base IMAGE] [--ca BUNDLE]
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.applicants import fitted, people
from harness.machine import ROOT
from harness.servers import free_port, make_keys, running

IMAGE = "localhost/ifac-check"
#: Lists what has been written since the image was built, outside the two writable folders.
WRITTEN = ["find", "/", "-xdev", "-user", "ifac", "-newer", "/opt/ifac", "-type", "f"]
WRITTEN += ["-not", "-path", "/tmp/*", "-not", "-path", "/data/*", "-not", "-path", "/model/*"]


@dataclass(frozen=True)
class Container:
    serve: list[str]
    #: Runs the command that follows it in the container.
    run: list[str]
    health: list[str]


def output(*command: object) -> str:
    done = subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip()


@contextmanager
def docker(keys: Path, port: int) -> Iterator[Container]:
    name = f"ifac-check-{port}"
    serve = ["docker", "run", "--name", name, "--read-only", "--tmpfs", "/tmp", "--cap-drop", "ALL"]
    serve += ["-p", f"127.0.0.1:{port}:3000", "-v", f"{keys}:/data/ifac-keys.toml:ro", IMAGE]
    (image,) = json.loads(output("docker", "image", "inspect", IMAGE))
    try:
        yield Container(serve, ["docker", "exec", name], image["Config"]["Healthcheck"]["Test"][1:])
    finally:
        output("docker", "rm", "--force", "--volumes", name)


@contextmanager
def buildah(keys: Path, port: int) -> Iterator[Container]:
    name = output("buildah", "from", "--pull-never", IMAGE)
    config = json.loads(output("buildah", "inspect", name))["Docker"]["config"]
    # The container shares this machine's network, so it gets a free port on loopback.
    command = [*config["Entrypoint"], *config["Cmd"], "--host", "127.0.0.1", "--port", str(port)]
    health = [part.replace(":3000", f":{port}") for part in config["Healthcheck"]["Test"][1:]]
    run = ["buildah", "run", "--network", "host", "-v", f"{keys}:/data/ifac-keys.toml:ro", name]
    try:
        yield Container([*run, "--", *command], [*run, "--"], health)
    finally:
        output("buildah", "rm", name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["docker", "buildah"], default="docker")
    parser.add_argument("--base", help="the base image, instead of the Dockerfile's")
    parser.add_argument("--ca", help="a CA bundle for the package index")
    given = parser.parse_args()
    os.environ["BUILDAH_FORMAT"] = "docker"  # The OCI format has no health check.
    with tempfile.TemporaryDirectory() as name:
        folder, model, port = Path(name), fitted(), free_port()
        model.save(folder / "model")
        keys = make_keys(keys_file := folder / "keys.toml")
        keys_file.chmod(0o644)
        build = [given.engine, "build", "-t", IMAGE, "--build-context", f"model={folder}/model"]
        build += ["--build-arg", f"BASE={given.base}"] if given.base else []
        build += ["--secret", f"id=ca,src={given.ca}"] if given.ca else []
        subprocess.run([*build, str(ROOT)], check=True)
        engine = docker if given.engine == "docker" else buildah
        with (
            engine(keys_file, port) as container,
            running(container.serve, folder, port, keys=keys) as server,
        ):
            for person in people(20):
                answer = server.predict(person)
                assert answer == model.explain(person) | {"id": answer["id"]}, answer
            assert server.post("/predict", headers={"Authorization": ""}).status_code == 401
            output(*container.run, *container.health)
            user = output(*container.run, "stat", "-c", "%u", "/data/ifac.db")
            assert user == "10001", user
            written = subprocess.run([*container.run, *WRITTEN], capture_output=True, text=True)
            assert not written.stdout, written.stdout
        output(given.engine, "rmi", IMAGE)
    print(f"The image served {model.version} as user {user}, and its health check passed.")


if __name__ == "__main__":
    main()
