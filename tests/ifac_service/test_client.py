"""`ifac.Client`, against real servers."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from harness.applicants import FEATURES, applicants, people
from harness.servers import free_port, serving, wait_for
from ifac import Client, IfacError, ServiceError
from ifac.client import client as module


def test_importing_it_loads_no_model_library():
    heavy = (
        "{'numpy', 'pandas', 'pyarrow', 'onnxruntime', 'faiss', 'sklearn', 'xgboost', 'bentoml'}"
    )
    code = (
        f"import sys, ifac; ifac.Client('http://127.0.0.1'); assert not {heavy} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_call(server, model, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "PAGE", 7)
    frame = applicants(20, 4)[FEATURES].astype({"income": "float32"})
    frame.loc[1, ["race", "income"]] = pd.NA, np.nan
    with Client(server.url, key=server.keys["score"]) as client:
        for id in ("..", "a/b?c", np.int64(7001)):
            answer = client.predict(
                frame.iloc[1], id=id, subject="client", metadata={"n": np.int8(1)}
            )
            assert answer == model.explain(frame.iloc[1]) | {"id": str(id)}
            assert client.decision(id)["metadata"] == {"n": 1}
        assert client.reasons("..")["summary"]

        rows = [row for _, row in frame.iterrows()]
        *answers, bad = client.predict_batch([*rows, {"features": {}, "id": "bad"}])
        assert [each["action"] for each in answers] == model.decide(frame).action.tolist()
        assert bad["error"]["status"] == 422
        receipt = client.outcomes({each["id"]: "granted" for each in answers} | {"bad": "granted"})
        assert (receipt["recorded"], [each["index"] for each in receipt["rejected"]]) == (20, [20])

        seen = client.verdicts()
        server.ok("POST", "/reviews/7001", json={"decision": "granted"})
        (verdict,) = client.verdicts(after=seen[-1]["id"] if seen else 0)
        assert (verdict["decision_id"], client.decision(7001)["final_decision"]) == (
            "7001",
            "granted",
        )

        frame.to_csv(tmp_path / "rows.csv")
        assert client.score_file(tmp_path / "rows.csv", tmp_path / "out.csv")["done"] == 20
        assert pd.read_csv(tmp_path / "out.csv").action.tolist() == [a["action"] for a in answers]

        with pytest.raises(ServiceError) as caught:
            client.predict(dict(rows[0]) | {"income": "much"})
        assert (caught.value.status, caught.value.field) == (422, "features.income")
        with pytest.raises(IfacError, match="cannot be sent"):
            client.predict(dict(rows[0]) | {"income": np.inf})


def test_it_waits_as_asked_and_gives_up_in_time():
    arrivals = []

    class Overloaded(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            arrivals.append((time.monotonic(), self.headers["idempotency-key"]))
            self.send_response(429)
            self.send_header("retry-after", "1" if len(arrivals) == 1 else "3600")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Overloaded) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        with (
            pytest.raises(ServiceError, match="429"),
            Client(f"http://127.0.0.1:{proxy.server_port}") as client,
        ):
            client.predict({})
        proxy.shutdown()
    (first, key), (second, same_key) = arrivals
    assert (second - first >= 1, key) == (True, same_key)
    with pytest.raises(ServiceError, match="cannot be reached"):
        Client(f"http://127.0.0.1:{free_port()}", retry_seconds=0.2).model()


def test_ten_thousand_predictions_through_a_kill_leave_exactly_that_many(model_folder, tmp_path):
    ids = []
    with (
        serving(model_folder, tmp_path) as server,
        Client(server.url) as client,
        ThreadPoolExecutor(16) as pool,
    ):
        sent = pool.map(lambda person: ids.append(client.predict(person)["id"]), people(10_000))
        wait_for(lambda: len(ids) > 3000)
        server.kill()
        assert len(ids) < 10_000
        server.start()
        list(sent)
        (report,) = server.ok("GET", "/fairness")["reports"]
        assert report["decisions"] == len(set(ids)) == 10_000
