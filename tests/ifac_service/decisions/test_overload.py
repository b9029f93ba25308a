"""What a worker cannot take is refused, while the probes keep answering."""

import json
import socket
import sqlite3
from contextlib import ExitStack, closing
from select import POLLIN, poll

from harness.applicants import people
from harness.servers import serving, wait_for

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
