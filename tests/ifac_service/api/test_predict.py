"""`/predict` and `/predict/batch`, on good and bad input."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pandas as pd
import pytest

from harness.applicants import people, records
from harness.servers import serving
from tests.support import ifac

JSON = {"Content-Type": "application/json"}
(PERSON,) = people(1)


def body(**changes):
    return json.dumps({"features": PERSON | changes})


def without_id(answer):
    return answer | {"id": None}


def test_the_answer_is_the_librarys_alone_together_and_in_a_batch(server, model):
    many = people(300)
    expected = [model.explain(person) for person in many]
    assert {answer["action"] for answer in expected} == {"keep", "flip", "abstain"}
    assert [without_id(server.predict(person)) for person in many[:30]] == expected[:30]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(server.predict, many))
    assert list(map(without_id, together)) == expected
    assert list(map(without_id, server.batch(many))) == expected
    assert len({answer["id"] for answer in together}) == len(many)


def test_conformance_over_http(shared, tmp_path):
    folder = shared / "conformance"
    spec = "--spec", folder / "spec.toml", "--set", "method=paper"
    ifac("fit", folder / "data.csv.gz", *spec, "--out", tmp_path / "m")
    data = pd.read_csv(folder / "data.csv.gz")
    expected = pd.read_csv(folder / "expected-decisions.csv.gz").fillna({"decision": ""})
    rows = records(data[data.split == "test"])
    with serving(tmp_path / "m", tmp_path) as server:
        assert len(server.ok("GET", "/model")["rules"]) == 81
        answers = server.batch(rows)
        singly = [server.predict(row) for row in rows[:500]]
    assert list(map(without_id, singly)) == list(map(without_id, answers[:500]))
    assert [answer["action"] for answer in answers] == expected.action.tolist()
    assert [answer["reason"] for answer in answers] == expected.reason.tolist()
    assert [answer["decision"] or "" for answer in answers] == expected.decision.tolist()
    tests = (answer["explanation"]["situation_test"] for answer in answers)
    scores = [test["score"] if test else float("nan") for test in tests]
    assert scores == pytest.approx(expected.situation_score.tolist(), abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("content", "status", "field"),
    [
        ("", 400, None),
        ('{"features": {', 400, None),
        (b'{"features": {"sex": "\xff"}}', 400, None),
        ('{"features": {"sex": "\\ud800"}}', 400, None),
        ("[]", 422, None),
        ("{}", 422, "features"),
        ('{"features": []}', 422, "features"),
        ('{"features": {}}', 422, "features.sex"),
        (json.dumps({"features": PERSON, "idd": "a"}), 422, "idd"),
        (json.dumps({"features": PERSON, "id": ["a"]}), 422, "id"),
        (json.dumps({"features": PERSON, "id": "a\0"}), 422, "id"),
        (json.dumps({"features": PERSON, "id": "a\n"}), 422, "id"),
        (json.dumps({"features": PERSON, "subject": "a" * 257}), 422, "subject"),
        (body(income="plenty"), 422, "features.income"),
        (body(income=True), 422, "features.income"),
        (body(income=[1]), 422, "features.income"),
        (body(income=10**400), 422, None),
        (body(income=1e300), 422, "features.income"),
        (body(income="NaN"), 422, "features.income"),
        (body(income="inf"), 422, "features.income"),
        (body(income=float("nan")), 400, None),
        (body(income=float("inf")), 400, None),
        (body(job={"a": 1}), 422, "features.job"),
        ('{"features": {"job": ' + "[" * 100_000 + "]" * 100_000 + "}}", 400, None),
        (body(job="x" * 300_000), 413, None),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_gets_a_problem_document(server, content, status, field):
    response = server.post("/predict", content=content, headers=JSON)
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status and problem["detail"]
    assert field is None or problem["field"] == field


def test_wrong_content_type_method_and_path(server):
    assert server.post("/predict", content=body()).status_code == 415
    assert server.post("/predict", data={"features": "1"}).status_code == 415
    assert server.get("/predict").headers["allow"] == "POST"
    assert server.get("/healthz").status_code == 404
    stated = {"Content-Type": "Application/JSON; charset=utf-8"}
    assert server.post("/predict", content="\ufeff" + body(), headers=stated).status_code == 200


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {server.keys['score']}\r\nContent-Length: {10**10}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    chunked = server.post("/predict", content=(b" " * 65536 for _ in range(20)), headers=JSON)
    assert chunked.status_code == 413


def test_spellings_unseen_values_and_undisclosed_ones(server):
    plain = server.predict(PERSON)
    loose = {f" {name.upper()}": f" {value} ".lower() for name, value in PERSON.items()}
    assert without_id(server.predict(loose | {"unused": [1]})) == without_id(plain)
    unseen = server.predict(PERSON | {"job": "Astronaut\0"})
    assert (unseen["action"], unseen["reason"]) == ("abstain", "unseen_value")
    hidden = server.predict(PERSON | {"sex": None})
    assert server.ok("GET", f"/decisions/{hidden['id']}")["group"] == "undisclosed"


def test_a_bad_row_spoils_no_other(server):
    rows = [{"features": PERSON}, 7, {"features": PERSON | {"income": "x"}}, {"features": PERSON}]
    first, second, third, fourth = server.ok("POST", "/predict/batch", json={"rows": rows})[
        "decisions"
    ]
    assert without_id(first) == without_id(fourth) == without_id(server.predict(PERSON))
    assert second["error"]["status"] == 422
    assert third["error"]["field"] == "features.income"
    assert server.batch([]) == []


def test_the_limit_on_a_batch_is_named(server):
    assert len(server.batch([PERSON] * 10_000)) == 10_000
    response = server.post("/predict/batch", json={"rows": [{}] * 10_001})
    assert response.status_code == 413 and "10,000" in response.json()["detail"]


def test_the_log_has_a_request_id_and_nothing_that_was_sent(server):
    secret = "Zebra-4711"
    server.predict(PERSON | {"job": secret}, id=secret, subject=secret)
    server.get(f"/decisions/{secret}")
    server.get("/decisions", params={"subject": secret})
    server.get(f"/{secret}")
    server.post("/predict", content=body(income=secret), headers=JSON | {"X-Request-ID": "mine"})
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "mine"] == [422]
    assert secret not in server.log.read_text()
    assert secret not in server.get("/metrics").text


def test_ids_that_differ_only_in_slashes_or_escapes_are_told_apart(server):
    ids = ["x/y", "x//y", "x/y/", "/x/y", "/", "x%2Fy", "x y?#", "ü"]
    for id in ids:
        server.predict(PERSON, id=id)
    for id in ids:
        for spelled in (quote(id, safe=""), quote(id)):
            assert server.ok("GET", f"/decisions/{spelled}")["id"] == id
        verdict = server.ok("POST", f"/reviews/{quote(id)}", json={"decision": "granted"})
        assert verdict["decision_id"] == id


def test_an_idempotency_key_makes_a_retry_count_once(server):
    first, second = people(2, seed=77)

    def send(features, caller="score", path="/predict"):
        body = {"features": features}
        headers = server.key(caller) | {"Idempotency-Key": "try-1"}
        return server.post(
            path, json=body if path == "/predict" else {"rows": [body] * 2}, headers=headers
        )

    assert send(first).json() == send(first).json()
    assert send(second).status_code == 409
    assert send(first, "other").json()["id"] != send(first).json()["id"]
    rows = send(first, path="/predict/batch").json()["decisions"]
    assert rows == send(first, path="/predict/batch").json()["decisions"]
    assert len({row["id"] for row in rows}) == 2


@pytest.mark.parametrize("id", ["why", "reasons", "why/reasons"])
def test_a_score_key_reads_the_reasons_of_its_own_refusals(server, model, id):
    person = {"sex": "Female", "race": "Black", "income": 25, "education": "School", "job": "Care"}
    server.ok("POST", "/predict", json={"id": id, "features": person}, headers=server.key("score"))
    path = f"/decisions/{id.replace('/', '%2F')}"
    assert server.ok("GET", path)["id"] == id
    assert server.ok("GET", f"{path}/reasons", headers=server.key("score")) == model.reasons(person)
    assert server.get(f"{path}/reasons", headers=server.key("other")).status_code == 404
    assert (
        model.reasons(person)["summary"][:60] in server.get("/console/case", params={"id": id}).text
    )


def test_metadata_is_stored_within_its_limits(server):
    (person,) = people(1)
    tags = {"channel": "=branch\0", "score": 0.25, "repeat": True, "note": None}
    assert (
        server.ok("GET", f"/decisions/{server.predict(person, metadata=tags)['id']}")["metadata"]
        == tags
    )
    for bad in (
        {"nested": {}},
        {"long": "x" * 257},
        dict.fromkeys(map(str, range(33))),
        dict.fromkeys(map(str, range(20)), "x" * 250),
    ):
        response = server.post("/predict", json={"features": person, "metadata": bad})
        assert (response.status_code, response.json()["field"][:8]) == (422, "metadata")
