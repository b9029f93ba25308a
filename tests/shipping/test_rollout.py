"""Two servers on one PostgreSQL behind nginx, with the config that the docs give."""

import itertools
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import psycopg

from harness.applicants import people
from harness.machine import IFAC, ROOT, program
from harness.servers import Server, free_port, make_keys, wait_for


@contextmanager
def nginx(folder, ports):
    (config,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.S)
    own = f"127.0.0.1:{free_port()}"
    config = config.replace("127.0.0.1:8080", own)
    for number, port in enumerate(ports, 1):
        config = config.replace(f"10.0.0.{number}:3000", f"127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {paths} {config} }}"
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]
    with subprocess.Popen(command) as process:
        try:
            yield f"http://{own}"
        finally:
            process.terminate()


def test_a_rollout_under_load_fails_no_request_and_loses_no_decision(
    model, model_folder, newer, postgres, tmp_path
):
    database, keys = postgres.database(), make_keys(tmp_path / "ifac-keys.toml")
    ports, answers, done = [free_port(), free_port()], {}, threading.Event()
    numbers, persons = itertools.count(), people(100)

    def load(http):
        while not done.wait(0.01):
            request = {"features": persons[next(numbers) % 100]}
            answer = http.post("/predict", json=request).raise_for_status().json()
            answers[answer["id"]] = answer["model"]

    def flowing():
        before = len(answers)
        wait_for(lambda: len(answers) > before + 100 or any(each.done() for each in clients))

    with ExitStack() as stack:
        serve = [IFAC, "serve", model_folder, "--database", database, "--port"]
        servers = [Server([*serve, port], tmp_path, port, keys=keys) for port in ports]
        for server in servers:
            stack.enter_context(closing(server))
            stack.callback(server.kill)
        threads = stack.enter_context(ThreadPoolExecutor(8))
        # Together, so that both try to migrate the empty database.
        list(threads.map(Server.start, servers))
        url, key = stack.enter_context(nginx(tmp_path, ports)), servers[0].key("score")
        http = httpx.Client(base_url=url, headers=key, timeout=120, trust_env=False)
        stack.enter_context(http)
        wait_for(lambda: http.get("/readyz").is_success)
        # The proxy gives a request without a key its own, and passes a caller's on.
        retried = {"json": {"features": persons[0]}, "headers": {"Idempotency-Key": "a"}}
        (id,) = {http.post("/predict", **retried).json()["id"] for _ in range(2)}
        answers[id], _ = model.version, next(numbers)
        stack.callback(done.set)
        clients = [threads.submit(load, http) for _ in range(8)]
        for server in servers:
            flowing()
            assert server.stop() == 0
            server.command[2] = str(newer[1])
            server.start()
        flowing()
        done.set()
        for client in clients:
            client.result()

    sent, models = next(numbers), list(answers.values())
    assert len(answers) == sent > 300
    assert (models[0], models[-1]) == (model.version, newer[0].version)
    with psycopg.connect(database) as connection:
        logged = connection.execute("SELECT id, model FROM decisions").fetchall()
    assert sorted(logged) == sorted(answers.items())
