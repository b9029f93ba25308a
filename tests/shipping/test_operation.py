"""Signals, dead workers, logs and threads."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness.applicants import FEATURES, applicants, people
from harness.servers import serving, wait_for
from ifac_service.store.jobs import LEASE


@pytest.fixture(scope="module")
def server(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operated")
    with serving(model_folder, folder, env={"BENTOML_CONTAINERIZED": "true"}) as server:
        yield server


def worker(server):
    (found,) = (p for p in server.processes()[0].children() if "--worker-id" in p.cmdline())
    return found


def query(server, sql):
    with closing(sqlite3.connect(server.folder / "ifac.db")) as database:
        return database.execute(sql).fetchone()


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_threads_follow_the_cpu_limit_and_not_the_host(server):
    script = f"""
import os, threading, faiss, pyarrow, threadpoolctl
from ifac.core.arrays import in_parallel
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
ours = set(in_parallel(lambda _: threading.Event().wait(0.01) or threading.get_ident(), range(9)))
native = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(len(ours), max(native), pyarrow.cpu_count())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=worker(server).environ())
    assert printed.split() == [b"1", b"1", b"1"]


def test_a_dead_worker_is_replaced_also_in_a_container(server):
    (dead := worker(server)).kill()
    wait_for(lambda: server.get("/readyz").is_success)
    assert worker(server).pid != dead.pid
    assert server.predict(people(1)[0])["action"]


def test_sigterm_finishes_requests_in_flight_and_hands_a_job_back(server):
    rows = 150_000
    data = applicants(rows)[FEATURES].to_csv(index=False)
    job = server.ok("POST", "/jobs", content=data, headers={"content-type": "text/csv"})
    body = json.dumps({"features": people(1)[0], "id": "in-flight"}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with (
        socket.create_connection(("127.0.0.1", server.port), 60) as slow,
        socket.create_connection(("127.0.0.1", server.port), 60) as idle,
    ):
        slow.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:9])
        wait_for(lambda: server.ok("GET", f"/jobs/{job['id']}")["done"])
        server.process.terminate()
        # The worker closes idle connections once it has begun to stop.
        assert idle.recv(1) == b""
        slow.sendall(body[9:])
        assert slow.recv(12) == b"HTTP/1.1 200"
    family = server.processes()
    assert server.process.wait(60) == 0
    assert not any(process.is_running() for process in family)
    assert query(server, "SELECT count(*) FROM decisions WHERE id = 'in-flight'") == (1,)
    done, leased_until = query(server, "SELECT done, leased_until FROM jobs")
    (last_commit,) = query(server, "SELECT max(key) FROM decisions WHERE source = 'job'")
    assert 0 < done < rows
    assert leased_until < last_commit + LEASE / 2

    server.start()
    wait_for(lambda: server.ok("GET", f"/jobs/{job['id']}")["status"] == "done")
    assert query(server, "SELECT count(*) FROM decisions WHERE source = 'job'") == (rows,)


def test_logs_are_json_with_a_request_id_and_no_personal_data(server):
    person = people(1)[0]
    server.predict(person | {"job": "PRIVATE"}, id="PRIVATE-1", subject="PRIVATE-2")
    server.get("/decisions/PRIVATE-1")
    server.get("/decisions?subject=PRIVATE-2")
    server.get("/PRIVATE")
    wrong = {"features": person | {"income": "PRIVATE"}}
    assert server.post("/predict", json=wrong, headers={"x-request-id": "abc"}).status_code == 422
    with socket.create_connection(("127.0.0.1", server.port), 60) as garbled:
        garbled.sendall(b"PRIVATE\r\n\r\n")
        assert garbled.recv(12) == b"HTTP/1.1 400"
    assert server.stop() == 0
    text = server.log.read_text()
    assert "PRIVATE" not in text
    lines = [json.loads(line) for line in text.splitlines()]
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    (line,) = (line for line in lines if line.get("request_id") == "abc")
    assert (line["route"], line["status"]) == ("POST /predict", 422)
