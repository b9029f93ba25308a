"""Keys, roles, and what is refused with auth off."""

import json
import os

import httpx
import pytest

from harness.applicants import people
from harness.servers import ROLES, free_port, serving, wait_for
from ifac_service.routes import API, CONSOLE
from tests.support import ifac

ROUTES = [handler.opt["route"] for handler in API + CONSOLE]
EVERY = "score review monitor"
#: Written out, not derived, so that a changed or a new route fails here.
EXPECTED = {
    "POST /predict": "score",
    "POST /predict/batch": "score",
    "POST /outcomes": "score",
    "GET /decisions": "score review",
    "GET /decisions/{id}": "score review",
    "GET /decisions/{id}/reasons": "score review",
    "POST /jobs": "score",
    "GET /jobs/{id}": "score",
    "DELETE /jobs/{id}": "score",
    "GET /jobs/{id}/result": "score",
    "GET /reviews": "review",
    "POST /claims": "review",
    "POST /reviews/{id}": "review",
    "GET /verdicts": "score review",
    "GET /pause": EVERY,
    "PUT /pause": "",
    "GET /model": EVERY,
    "GET /fairness": "monitor",
    "GET /metrics": "monitor",
    "GET /openapi.json": EVERY,
    "GET /docs.json": EVERY,
    "GET /schema.json": EVERY,
    "GET /livez": None,
    "GET /readyz": None,
    "GET /v2": EVERY,
    "GET /v2/health/live": None,
    "GET /v2/health/ready": None,
    "GET /v2/models/{name}": EVERY,
    "GET /v2/models/{name}/ready": None,
    "POST /v2/models/{name}/infer": "score",
    "GET /v2/models/{name}/versions/{version}": EVERY,
    "GET /v2/models/{name}/versions/{version}/ready": None,
    "POST /v2/models/{name}/versions/{version}/infer": "score",
    "GET /": None,
    "GET /console/style.css": None,
    "GET /console/script.js": None,
    "GET /console/sign-in": None,
    "POST /console/sign-in": None,
    "POST /console/sign-out": None,
    "GET /console/sign-on": None,
    "GET /console/signed-on": None,
    "GET /console/search": "review",
    "GET /console/hold": "review",
    "GET /console/reviewers": "",
    "GET /console/activity": "",
    "GET /console": "review",
    "POST /console/next": "review",
    "POST /console/take": "review",
    "GET /console/case": "review",
    "POST /console/case": "review",
    "GET /console/overview": "review",
    "GET /console/rules": "review",
    "POST /console/pause": "",
}
(PERSON,) = people(1)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_every_route_with_every_role_and_with_no_key(server, route):
    name = f"{route.method} {route.path}"
    allowed = EXPECTED[name]
    url = server.url + route.path.format(id="nothing", name="loan", version="none")

    def refusal(headers):
        response = server.send(httpx.Request(route.method, url, headers=headers))
        assert response.status_code < 500
        return response.status_code if response.status_code in (401, 403) else None

    for headers in ({}, {"Authorization": "Bearer ifac_wrong"}, {"Authorization": "Bearer"}):
        assert refusal(headers) == (None if allowed is None else 401)
    for role in ROLES:
        may = allowed is None or role == "admin" or role in allowed.split()
        assert refusal(server.key(role)) == (None if may else 403), role


def test_a_score_key_sees_only_its_own_and_never_neighbours_or_notes(server):
    own, other, reviewer = map(server.key, ("score", "other", "review"))
    answers = server.batch(people(200, seed=5), headers=own)
    id = next(answer["id"] for answer in answers if answer["explanation"]["situation_test"])
    verdict = {"decision": "granted", "note": "private note"}
    server.ok("POST", f"/reviews/{id}", json=verdict, headers=reviewer)
    full = server.ok("GET", f"/decisions/{id}", headers=reviewer)
    assert full["features"] and full["explanation"]["situation_test"]["neighbours"]["reference"]
    assert full["review"]["note"] == "private note"
    seen = [answers, *(server.ok("GET", p, headers=own) for p in (f"/decisions/{id}", "/verdicts"))]
    assert seen[1]["final_decision"] == "granted" and id in json.dumps(seen[2])
    for word in ("neighbours", "features", "private note"):
        assert word not in json.dumps(seen)
    assert server.get(f"/decisions/{id}", headers=other).status_code == 404
    assert id not in server.get("/verdicts", headers=other).text
    outcomes = {"outcomes": [{"id": id, "outcome": "granted"}]}
    assert server.ok("POST", "/outcomes", json=outcomes, headers=other)["recorded"] == 0
    again = {"features": full["features"], "id": id}
    assert server.post("/predict", json=again, headers=other).status_code == 409


def test_keys_are_made_and_revoked_while_the_service_runs(server):
    secret = ifac("keys", "add", "nightly", "--role", "monitor", cwd=server.folder).stdout.strip()
    file, headers = server.folder / "ifac-keys.toml", {"Authorization": f"Bearer {secret}"}
    assert secret not in file.read_text() and file.stat().st_mode & 0o077 == 0
    assert "nightly" in ifac("keys", "list", "--file", file).stdout
    wait_for(lambda: server.get("/model", headers=headers).status_code == 200)
    ifac("keys", "revoke", "nightly", "--file", file)
    wait_for(lambda: server.get("/model", headers=headers).status_code == 401)
    assert "nightly" in ifac("keys", "revoke", "nightly", "--file", file, status=1).stderr


@pytest.mark.parametrize("setting", [{"IFAC_AUTH": "on"}, {"IFAC_KEYS_FILE": "mistyped.toml"}, {}])
def test_the_service_refuses_to_start_without_keys(model_folder, tmp_path, setting):
    if not setting:
        (tmp_path / "ifac-keys.toml").write_text("keys = []")
    arguments = "serve", model_folder, "--port", free_port()
    done = ifac(*arguments, status=1, cwd=tmp_path, env=os.environ | setting)
    assert "ifac keys add" in done.stderr


def test_with_auth_off_a_web_page_cannot_call_the_service(model_folder, tmp_path):
    with serving(model_folder, tmp_path) as server:

        def status(**headers):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return server.post("/predict", json={"features": PERSON}, headers=named).status_code

        assert status() == status(host=f"localhost:{server.port}") == status(host="[::1]") == 200
        assert status(origin=server.url, sec_fetch_site="same-origin") == 200
        assert status(origin="https://other.example") == status(origin="null") == 403
        assert status(origin="http://127.0.0.1:1", sec_fetch_site="same-site") == 403
        assert status(host="other.example", origin="http://other.example") == 403
        assert status(host="127.0.0.1.other.example") == 403
        assert server.get("/reviews", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert (tmp_path / "ifac.db").stat().st_mode & 0o077 == 0
