"""Faults that callers cause: uploads, oversized bodies and idle connections."""

import gzip
import io
import resource
import socket
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import sqlalchemy as sa

from harness.applicants import FEATURES, applicants
from harness.machine import IFAC, lacking
from harness.servers import wait_for
from ifac_service.store.tables import job_chunks

CSV = {"Content-Type": "text/csv"}
SMALL = applicants(100)[FEATURES].to_csv(index=False)


def connect(drill):
    return drill.stack.enter_context(socket.create_connection(("127.0.0.1", drill.server.port), 30))


def begin_upload(drill, key, body):
    """An upload that never ends."""
    head = "POST /jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\n"
    head += f"Authorization: Bearer {drill.server.keys[key]}\r\nContent-Length: 99999999\r\n\r\n"
    connect(drill).sendall((head + body).encode())


def run_small_job(server, key="admin"):
    id = server.ok("POST", "/jobs", content=SMALL, headers=CSV | server.key(key))["id"]
    wait_for(lambda: server.ok("GET", f"/jobs/{id}")["status"] == "done")


def peak_megabytes(server):
    """Of the worker that answers requests."""
    (worker,) = (each for each in server.processes() if "--worker-id" in each.cmdline())
    with open(f"/proc/{worker.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def overfill(drill):
    header, rows = applicants(20_000)[FEATURES].to_csv(index=False).split("\n", 1)
    content = gzip.compress(f"{header}\n{rows * 100}".encode(), 1)
    response = drill.server.post(
        "/jobs", content=content, headers=CSV | {"Content-Encoding": "gzip"}
    )
    assert response.status_code == 507, response.text
    with drill.store() as store, store.read() as connection:
        assert connection.execute(sa.select(job_chunks.c.job)).first() is None
    purge = [IFAC, "purge", "--older-than", "1", "--database", drill.url]
    subprocess.run(purge, check=True, capture_output=True)
    run_small_job(drill.server)
    assert not drill.failures, drill.failures


def upload_beyond_a_quota(drill):
    # In blocks of 512 bytes: 60 MB for each file.
    drill.start(drill.sqlite, shell="ulimit -f 120000")
    overfill(drill)


def upload_that_fills_the_disk(drill):
    (disk := drill.folder / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", disk]).returncode:
        lacking("the right to mount a small disk")
    drill.stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
    drill.start(f"sqlite:///{disk}/ifac.db", env={"TMPDIR": disk})
    overfill(drill)


def upload_that_unpacks_to_gigabytes(drill):
    server = drill.start(drill.sqlite)
    before, table = peak_megabytes(server), pa.table(applicants(30_000)[FEATURES[:-1]])
    # One cell of 100 kB, which the file holds once and each row repeats.
    job = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), ["x" * 100_000])
    pyarrow.parquet.write_table(table.append_column("job", job), file := io.BytesIO())
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    response = server.post("/jobs", content=file.getvalue(), headers=headers)
    assert response.status_code == 413, response.text
    assert peak_megabytes(server) < before + 100
    assert not drill.failures, drill.failures


def batch_of_millions_of_rows(drill):
    server = drill.start(drill.sqlite)
    before, body = peak_megabytes(server), b'{"rows":[' + b"0," * 16_000_000 + b"0]}"
    response = server.post(
        "/predict/batch", content=body, headers={"Content-Type": "application/json"}
    )
    assert response.status_code == 413, response.text
    assert peak_megabytes(server) < before + 150


def slow_uploads(drill):
    server = drill.start(drill.sqlite)
    for _ in range(4):
        begin_upload(drill, "score", "sex,")
    drill.flow()
    assert server.post("/jobs", headers=CSV | server.key("score")).status_code == 429
    run_small_job(server, "other")


def killed_during_an_upload(drill):
    server = drill.start(drill.sqlite)
    begin_upload(drill, "score", "subject\n" + "marker-4711\n" * 50_000)
    drill.flow()
    server.kill()
    files = [path for path in drill.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"marker-4711" in path.read_bytes()]
    server.start()


def idle_connections(drill):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    server = drill.start(drill.sqlite, env={"IFAC_KEEP_ALIVE_SECONDS": 4}, shell="ulimit -n 1024")
    idle = [connect(drill) for _ in range(1100)]
    idle[-1].sendall(b"GET /livez HTTP/1.1\r\nHost:")
    started = time.monotonic()
    assert server.get("/readyz", headers={"Connection": "close"}).is_success
    assert time.monotonic() - started < 3
    assert [each.recv(1) for each in idle] == [b""] * len(idle)


SCENARIOS = (
    upload_beyond_a_quota,
    upload_that_fills_the_disk,
    upload_that_unpacks_to_gigabytes,
    batch_of_millions_of_rows,
    slow_uploads,
    killed_during_an_upload,
    idle_connections,
)
