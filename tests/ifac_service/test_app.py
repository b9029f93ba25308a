"""The whole app, driven in this process."""

import pytest
from litestar.testing import TestClient

from harness.applicants import FEATURES, applicants, fitted, people
from ifac_service.app import create_app
from ifac_service.domain.settings import Settings
from tests.ifac_service.support import client_of, run_job

(PERSON,) = people(1)


@pytest.fixture
def client(model_folder, database_url):
    app = create_app(Settings(model=model_folder, database_url=database_url, auth="off"))
    with TestClient(app, "http://127.0.0.1") as running:
        yield running


def test_it_decides_logs_counts_and_runs_jobs_without_a_server(client, model):
    answer = client.post("/predict", json={"features": PERSON, "id": "one"}).json()
    assert answer == model.explain(PERSON) | {"id": "one"}
    assert client.get("/decisions/one").json()["features"] == PERSON
    assert (
        'ifac_requests_total{route="/decisions/{id}",status="200"}' in client.get("/metrics").text
    )
    assert client.get("/console").is_success
    assert run_job(client, applicants(20)[FEATURES])["status"] == "done"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "body",
    [{"features": PERSON, "id": "same"}, {"features": {}}, {"features": PERSON, "id": 0.5}, []],
)
def test_the_fast_path_answers_as_the_framework_does(client, body):
    # Only the exact path is fast. With a slash at its end, the router finds the same handler.
    fast, routed = (client.post(path, json=body) for path in ("/predict", "/predict/"))
    assert (fast.status_code, fast.content) == (routed.status_code, routed.content)
    assert fast.headers.keys() == routed.headers.keys()


def test_a_faulty_statement_is_a_500_and_a_failed_job_and_not_an_outage(client):
    with client.app.state.ifac.store.write() as connection:
        connection.exec_driver_sql("ALTER TABLE decisions RENAME COLUMN threshold TO other")
    for path, body in (
        ("/predict", {"features": PERSON}),
        ("/predict/batch", {"rows": [{"features": PERSON}]}),
    ):
        response = client.post(path, json=body)
        assert (response.status_code, response.headers.get("retry-after")) == (500, None)
    assert client.get("/decisions/any").status_code == 500
    assert client.get("/readyz").status_code == 200
    assert run_job(client, applicants(20)[FEATURES])["status"] == "failed"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_json_is_not_coerced_and_a_mistyped_query_is_refused(client):
    assert client.put("/pause", json={"paused": "true"}).json()["field"] == "paused"
    assert client.get("/reviews?limt=5").json()["field"] == "limt"
    assert client.get("/reviews?limit=0").json()["detail"] == "Expected `int` >= 1 - at `$.limit`."
    assert client.get("/reviews?limit=&reason=").is_success


@pytest.mark.parametrize("kind", ["external", "logistic"])
def test_full_keeps_a_score_beside_a_new_race_or_a_first_null(kind, tmp_path):
    settings = {"kind": kind, **({"score_column": "score"} if kind == "external" else {})}
    fitted(model=settings, policy={"kind": "full"}).save(tmp_path / "model")
    changes = [{"race": "Martian"}, {"race": None}] + [{"income": None}] * (kind == "external")
    with client_of(tmp_path / "model", f"sqlite:///{tmp_path}/ifac.db") as client:
        first, *others = (
            client.post("/predict", json={"features": PERSON | {"score": 0.7} | change}).json()
            for change in ({}, *changes)
        )
        assert all((a["action"], a["base"]) == ("keep", first["base"]) for a in others)
        assert client.get(f"/decisions/{others[0]['id']}").json()["group"] == "unseen"
