"""Everything that a server shows of its log, to compare before and after an upgrade."""

import json

from harness.servers import wait_for

SUBJECTS = [f"customer-{number}" for number in range(20)]


def snapshot(server, finished_job):
    """The answers to the routes that read what is stored, by path."""
    paths = ["/model", "/pause", "/reviews?limit=500", "/verdicts?limit=500"]
    paths += [f"/decisions?subject={subject}" for subject in SUBJECTS]
    paths += [f"/decisions/loan-{number}" for number in range(60)]
    found = {path: server.ok("GET", path) for path in [*paths, f"/jobs/{finished_job}"]}
    reports = server.ok("GET", "/fairness?from=2020-01-01&to=2100-01-01")["reports"]
    found["reports"] = [report for report in reports if report["source"] == "online"]
    found["job result"] = job_result(server, finished_job)
    return found


def job_result(server, id):
    """The job's rows, once it is done."""
    wait_for(lambda: server.ok("GET", f"/jobs/{id}")["status"] == "done")
    result = server.get(f"/jobs/{id}/result?format=jsonl").raise_for_status()
    return [json.loads(line) for line in result.text.splitlines()]
