"""The Open Inference Protocol. `scripts/check_clients.py` also tries real clients."""

import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.applicants import FEATURES, people, tensors

INFER, LENGTH = "/v2/models/loan/infer", "inference-header-content-length"
PEOPLE = people(40, seed=9)
PEOPLE[1]["race"] = PEOPLE[2]["income"] = None


def outputs(response):
    assert response.is_success, response.text
    return {each["name"]: each["data"] for each in response.json()["outputs"]}


def test_metadata_and_health(server, model):
    assert server.ok("GET", "/v2")["extensions"] == ["binary_tensor_data"]
    for path in ("/v2/models/loan", f"/v2/models/loan/versions/{model.version}"):
        metadata = server.ok("GET", path)
        assert [each["name"] for each in metadata["inputs"]] == FEATURES
        assert metadata["inputs"][2] == {"name": "income", "datatype": "FP64", "shape": [-1]}
        assert server.ok("GET", f"{path}/ready") == {"name": "loan", "ready": True}
    for path in ("/v2/models/cards", "/v2/models/loan/versions/1/ready", "/v2/nothing"):
        assert (server.get(path).status_code, list(server.get(path).json())) == (404, ["error"])


@pytest.mark.parametrize("count", [3, 40])
def test_it_decides_and_logs_as_predict_does(server, count):
    ids = [f"tensor-{count}-{at}" for at in range(count)]
    rows = [
        p | {"id": id, "subject": "her", "metadata.via": "v2"}
        for p, id in zip(PEOPLE, ids, strict=False)
    ]
    response = server.post(INFER, json={"id": "42", "inputs": tensors(rows)})
    found, expected = outputs(response), server.batch(PEOPLE[:count])
    assert (response.json()["id"], found["id"]) == ("42", ids)
    for name in ("action", "decision", "reason", "recommendation"):
        assert found[name] == [answer[name] for answer in expected]
    assert found["probability"] == [a["base"] and a["base"]["probability"] for a in expected]
    assert list(map(json.loads, found["explanation"])) == [a["explanation"] for a in expected]
    logged = server.ok("GET", f"/decisions/{ids[1]}")
    assert (logged["features"], logged["subject"], logged["metadata"]) == (
        PEOPLE[1],
        "her",
        {"via": "v2"},
    )
    body, key = (
        {"inputs": tensors(PEOPLE[:count]), "outputs": [{"name": "id"}]},
        {"idempotency-key": f"{count}"},
    )
    first, again = (outputs(server.post(INFER, json=body, headers=key)) for _ in range(2))
    assert first == again == {"id": first["id"]}


def test_binary_data_nan_and_32_bits_mean_what_json_does(server):
    inputs, data = tensors(PEOPLE), b""
    for each in inputs:
        values = each.pop("data")
        if each["datatype"] == "BYTES":
            raw = b"".join(struct.pack("<I", len(v or "")) + (v or "").encode() for v in values)
        else:
            each["datatype"], raw = "FP32", np.array(values, "<f4").tobytes()
        each |= {"shape": [len(values), 1], "parameters": {"binary_data_size": len(raw)}}
        data += raw
    wanted = [{"name": "id"}, {"name": "probability", "parameters": {"binary_data": True}}]
    document = json.dumps({"inputs": inputs, "outputs": wanted}).encode()
    response = server.post(INFER, content=document + data, headers={LENGTH: str(len(document))})
    end = int(response.headers[LENGTH])
    expected = outputs(server.post(INFER, json={"inputs": tensors(PEOPLE)}))["probability"]
    np.testing.assert_array_equal(np.frombuffer(response.content[end:]), np.array(expected, float))
    id = json.loads(response.content[:end])["outputs"][0]["data"][0]
    assert server.ok("GET", f"/decisions/{id}")["features"] == PEOPLE[0]

    with_nan = json.dumps({"inputs": tensors([PEOPLE[0] | {"income": np.nan, "job": 'a"NaN'}])})
    id = outputs(server.post(INFER, content=with_nan))["id"][0]
    assert server.ok("GET", f"/decisions/{id}")["features"] == PEOPLE[0] | {
        "income": None,
        "job": 'a"NaN',
    }


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"shape": [3]}, 400, "its shape has 3 rows, and its data 2"),
        ({"shape": [1], "data": [1.0]}, 400, "the same number of rows"),
        ({"shape": [1, 2]}, 400, "one input for each column"),
        ({"shape": [10_001]}, 413, "at most 10,000 rows"),
        ({"data": [1, "much"]}, 400, "not FP64"),
        ({"datatype": "BYTES", "data": ["1", "much"]}, 400, "Row 1, features.income: 'much'"),
        ({"datatype": "FP32", "data": [1, 1e300]}, 400, "infinite"),
        ({"datatype": "TEXT"}, 400, "datatype"),
        ({"name": "wage"}, 400, "income: it is required"),
        ({"name": "job"}, 400, "given twice"),
        ({"data": None, "parameters": {"binary_data_size": 16}}, 400, "past the end"),
    ],
)
def test_a_bad_tensor_gets_the_protocols_error_and_decides_nobody(server, change, status, cause):
    inputs = tensors([PEOPLE[0] | {"id": "never"}, PEOPLE[0] | {"id": "nor"}])
    inputs[2] |= change
    response = server.post(INFER, json={"inputs": inputs})
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json")
    assert cause in response.json()["error"]
    assert server.get("/decisions/never").status_code == 404


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)


@settings(max_examples=300)
@given(
    place=st.integers(0, 6),
    shape=st.sampled_from([[], [0], [1], [1], [1], [1, 1], [2], [-1]]),
    datatype=st.sampled_from(["BOOL", "UINT8", "INT64", "FP16", "FP32", "FP64", "BYTES"]),
    data=st.lists(CELLS | st.lists(CELLS, max_size=2), max_size=2) | st.binary(max_size=9),
)
def test_no_tensor_gets_a_500(server, place, shape, datatype, data):
    inputs, raw = tensors([PEOPLE[0] | {"subject": "x", "metadata.tag": "y"}]), b""
    inputs[place] |= {"shape": shape, "datatype": datatype, "data": data}
    if isinstance(data, bytes):
        inputs[place] |= {"data": None, "parameters": {"binary_data_size": len(raw := data)}}
    document = json.dumps({"inputs": inputs}).encode()
    response = server.post(INFER, content=document + raw, headers={LENGTH: str(len(document))})
    assert response.status_code == 200 or (response.status_code, *response.json()) == (400, "error")
