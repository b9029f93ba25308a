"""A realistic mix of calls, for any model: it makes up people from what `GET /model` says.

    IFAC_KEY=… locust -f loadtests/locustfile.py -H http://127.0.0.1:3000 --headless -u 20 -t 1m

The key needs the admin role. Every call is logged and counted, so
use a database of its own.
"""

import os
import random
from collections import deque

from locust import FastHttpUser, between, task

KEY = os.environ.get("IFAC_KEY")


class Caller(FastHttpUser):
    wait_time = between(0.01, 0.1)
    default_headers = {"Authorization": f"Bearer {KEY}"} if KEY else None

    def on_start(self) -> None:
        model = self.client.get("/model").json()
        self.inputs = model["input_schema"]["properties"]
        self.labels = model["favourable"], model["unfavourable"]
        self.decided: deque[str] = deque(maxlen=1000)
        self.abstained: deque[str] = deque(maxlen=1000)

    def request(self) -> dict[str, object]:
        return {"features": {name: _value(schema) for name, schema in self.inputs.items()}}

    @task(200)
    def predict(self) -> None:
        if (response := self.client.post("/predict", json=self.request())).status_code == 200:
            answer = response.json()
            self.decided.append(answer["id"])
            if answer["action"] == "abstain":
                self.abstained.append(answer["id"])

    @task(2)
    def batch(self) -> None:
        self.client.post("/predict/batch", json={"rows": [self.request() for _ in range(100)]})

    @task(4)
    def outcomes(self) -> None:
        known = [{"id": id, "outcome": random.choice(self.labels)} for id in self.decided]
        self.decided.clear()
        self.client.post("/outcomes", json={"outcomes": known})

    @task(10)
    def review(self) -> None:
        self.client.get("/reviews?limit=20")
        if self.abstained:
            id, verdict = self.abstained.popleft(), {"decision": random.choice(self.labels)}
            self.client.get(f"/decisions/{id}", name="/decisions/{id}")
            self.client.post(f"/reviews/{id}", json=verdict, name="/reviews/{id}")

    @task(1)
    def scrape(self) -> None:
        self.client.get("/metrics")


def _value(schema: dict) -> object:
    if "string" in schema["type"]:
        return random.choice(schema["examples"] or [None])
    return random.uniform(*schema["examples"])
