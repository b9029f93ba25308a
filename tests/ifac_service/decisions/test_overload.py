"""What a worker cannot take is refused, while the probes keep answering."""

import asyncio
import json
import socket
import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from select import POLLIN, poll
from types import SimpleNamespace

import pytest

from harness.applicants import people
from harness.servers import serving, wait_for
from ifac_service.decisions import batcher
from ifac_service.decisions.bulkheads import PREDICTIONS, LoadShedder

BODY = json.dumps({"features": people(1)[0]})
REQUEST = (
    "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(BODY)}\r\n\r\n{BODY}"
).encode()


def test_requests_beyond_the_limit_get_429_and_the_others_their_answers(model_folder, tmp_path):
    with serving(model_folder, tmp_path) as server, ExitStack() as stack:
        address, answered = ("127.0.0.1", server.port), poll()
        callers = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(600)]
        with closing(sqlite3.connect(tmp_path / "ifac.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            for caller in callers:
                caller.sendall(REQUEST)
                answered.register(caller, POLLIN)
            wait_for(lambda: len(answered.poll(0)) >= 600 - 512)
            assert server.get("/livez").status_code == 200
        answers = [caller.recv(4096) for caller in callers]
        refused = [answer for answer in answers if not answer.startswith(b"HTTP/1.1 200")]
        assert len(refused) == 600 - 512
        assert all(b" 429 " in answer and b"retry-after: 1" in answer for answer in refused)
        assert server.ok("GET", "/fairness")["reports"][0]["decisions"] == 512


def test_the_line_is_as_long_as_can_be_decided_in_time(monkeypatch):
    class Slow:
        """Decides 1,000 requests a second."""

        store = SimpleNamespace(sqlite=False)

        def decide(self, requests):
            clock[0] += len(requests) / 1000
            return requests

    async def flood():
        line = batcher.Batcher(Slow())
        return await asyncio.gather(*map(line.submit, range(10_000)))

    clock = [0.0]
    monkeypatch.setattr(batcher, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(PREDICTIONS, "capacity", PREDICTIONS.capacity)
    assert asyncio.run(flood()) == list(range(10_000))
    assert PREDICTIONS.capacity == pytest.approx(1000 * batcher.MOST_WAIT, abs=3)


def test_a_flood_of_refusals_is_held_back_for_a_bounded_time():
    async def flood():
        shedder = LoadShedder()
        shedder.RATE, shedder.LONGEST = 100, 0.3
        for number in range(20_000):
            shedder.refuse(partial(sent.append, number))
        assert 0 < len(sent) < 20_000
        async with asyncio.timeout(3):
            while len(sent) < 20_000:
                await asyncio.sleep(0.01)

    sent = []
    asyncio.run(flood())
    assert sorted(sent) == list(range(20_000))
