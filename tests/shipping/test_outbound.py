"""No command calls out. The Bento's tests watch `build`, and the console's watch the browser."""

import socket
import subprocess
import sys

import tomli_w

from harness.applicants import FEATURES, SPEC, applicants, people
from harness.machine import IFAC
from harness.servers import free_port, running, wait_for
from ifac_service.routes import API, CONSOLE
from tests.shipping.tracing import outbound, peers, traced


def test_the_trace_shows_a_connection_that_a_child_makes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        child = [sys.executable, "-c", f"import socket; socket.create_connection({address})"]
        subprocess.run(traced(tmp_path / "trace", "timeout", "60", *child), check=True)
    assert peers(tmp_path / "trace") == {address}


def test_fit_serve_jobs_and_the_pages_open_no_outbound_connection(tmp_path):
    applicants().to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(SPEC | {"model": {"kind": "xgboost"}}))
    fit = [IFAC, "fit", "data.csv", "--spec", "spec.toml", "--out", "model"]
    subprocess.run(traced("fit.trace", *fit), cwd=tmp_path, check=True, capture_output=True)
    assert outbound(tmp_path / "fit.trace") == set()

    serve = [IFAC, "serve", "model", "--port", port := free_port()]
    with running(traced("serve.trace", *serve), tmp_path, port) as server:
        id = server.batch(people(300))[0]["id"]
        rows = applicants(50)[FEATURES].to_csv(index=False)
        job = server.ok("POST", "/jobs", content=rows, headers={"content-type": "text/csv"})
        wait_for(lambda: server.ok("GET", f"/jobs/{job['id']}")["status"] == "done")
        routes = [handler.opt["route"] for handler in API + CONSOLE]
        paths = {r.path for r in routes if r.method == "GET" and "{" not in r.path}
        paths -= {"/decisions", "/console/case", "/console/hold"}
        paths -= {"/console/sign-on", "/console/signed-on"}
        assert {"/", "/console", "/metrics"} <= paths
        for path in [*paths, f"/console/case?id={id}"]:
            assert server.get(path, follow_redirects=True).is_success, path
        server.processes()[1].terminate()
        server.process.wait(60)
    assert outbound(tmp_path / "serve.trace") == set()
