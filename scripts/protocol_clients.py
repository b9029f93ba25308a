"""What `check_clients` runs among the clients. Standard input holds the rows and their answers."""

import asyncio
import json
import sys

import kserve
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

TASK = json.load(sys.stdin)
HEADERS, ADDRESS = {"Authorization": f"Bearer {TASK['key']}"}, f"127.0.0.1:{TASK['port']}"


def column(tensor):
    """An array has no null: a missing text is empty, and a missing number NaN."""
    values = [row[tensor["name"]] for row in TASK["rows"]]
    if tensor["datatype"] == "BYTES":
        return np.array([value or "" for value in values], object)
    return np.array(values, float)


def check(output, how):
    def texts(name):
        return [(v.decode() if isinstance(v, bytes) else v) or None for v in output(name)]

    for name in ("action", "decision", "reason"):
        assert texts(name) == [answer[name] for answer in TASK["answers"]], (how, name)
    assert list(map(json.loads, texts("explanation"))) == [
        a["explanation"] for a in TASK["answers"]
    ]
    expected = [answer["base"] and answer["base"]["probability"] for answer in TASK["answers"]]
    np.testing.assert_array_equal(output("probability"), np.array(expected, float))
    print(f"{how}: the decisions of /predict")


def with_triton():
    client = triton.InferenceServerClient(ADDRESS)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("loan")
    assert not client.is_model_ready("cards")
    assert client.get_server_metadata(headers=HEADERS)["name"] == "ifac"
    metadata = client.get_model_metadata("loan", headers=HEADERS)
    for binary in (True, False):
        inputs = [
            triton.InferInput(
                each["name"], [len(TASK["rows"])], each["datatype"]
            ).set_data_from_numpy(column(each), binary)
            for each in metadata["inputs"]
        ]
        as_json = [triton.InferRequestedOutput(e["name"], False) for e in metadata["outputs"]]
        version, outputs = ("", None) if binary else (metadata["versions"][0], as_json)
        # The client adds a header of its own to those that it is given.
        result = client.infer("loan", inputs, version, outputs, headers=dict(HEADERS))
        check(result.as_numpy, f"Triton, {'binary' if binary else 'JSON'}")
    try:
        client.infer("loan", inputs[:3], headers=HEADERS)
    except InferenceServerException as error:
        assert error.status() == "400" and "it is required" in error.message(), error
    else:
        raise AssertionError("too few inputs were accepted")
    return metadata


async def with_kserve(metadata):
    client, url = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")), f"http://{ADDRESS}"
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "loan")
    for binary in (True, False):
        inputs = []
        for each in metadata["inputs"]:
            values = [row[each["name"]] for row in TASK["rows"]]
            inputs.append(kserve.InferInput(each["name"], [len(values)], each["datatype"], values))
            if binary:
                inputs[-1].set_data_from_numpy(column(each))
        result = await client.infer(url, kserve.InferRequest("loan", inputs), "loan", dict(HEADERS))
        check(
            {each.name: each.as_numpy() for each in result.outputs}.get,
            f"KServe, {'binary' if binary else 'JSON'}",
        )
    await client.close()


if __name__ == "__main__":
    asyncio.run(with_kserve(with_triton()))
