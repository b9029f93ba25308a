"""However a request's bytes arrive, the fast path and the app give the same answer."""

import json
import random
import socket
import time
from http.client import HTTPResponse

import pytest

from harness.applicants import people

PERSON = people(1)[0]


def request(server, body, *more, key="score", version="1.1", chunked=False):
    body = json.dumps(body).encode()
    lines = [f"POST /predict HTTP/{version}", "Host: localhost", "Content-Type: application/json"]
    lines += [f"Authorization: Bearer {server.keys[key]}", *more]
    lines.append("Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}")
    body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if chunked else body
    return "\r\n".join([*lines, "", ""]).encode() + body


@pytest.fixture
def line(server):
    with socket.create_connection(("127.0.0.1", server.port), 30) as opened:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield opened


def answer(line):
    response = HTTPResponse(line)
    # Unbuffered, so that it leaves the next answer on the line.
    response.fp = line.makefile("rb", 0)
    response.begin()
    body = b"".join(iter(lambda: response.read(1), b""))
    headers = {name: value for name, value in response.getheaders() if name != "date"}
    return response.status, headers, json.loads(body)


@pytest.mark.parametrize(
    ("body", "key", "status"),
    [
        ({"features": PERSON, "id": "either way"}, "score", 200),
        ({"features": PERSON | {"income": 1}, "id": "either way"}, "score", 409),
        ({"features": {}}, "score", 422),
        ({"features": PERSON}, "monitor", 403),
    ],
)
def test_the_answer_does_not_depend_on_how_the_request_is_cut(server, line, body, key, status):
    own_id, cuts = "X-Request-ID: mine ", random.Random(0)
    line.sendall(request(server, {"features": PERSON, "id": "either way"}))
    answer(line)
    line.sendall(request(server, body, own_id, key=key, chunked=True))
    wanted, whole = answer(line), request(server, body, own_id, key=key)
    assert (wanted[0], wanted[1]["x-request-id"]) == (status, "mine")
    for pause in (0, 0.002, 0.002, 0.002, 0.08, 0.08, 0.08):
        first, second = cuts.randrange(len(whole) - 9), len(whole) - cuts.randrange(9)
        for part in (whole[:first], whole[first:second], whole[second:]):
            line.sendall(part)
            time.sleep(pause)
        assert answer(line) == wanted


def test_pipelined_requests_are_answered_in_order(server, line):
    bodies = [{"features": PERSON if at % 3 < 2 else {}, "id": f"piped-{at}"} for at in range(9)]
    line.sendall(b"".join(request(server, body) for body in bodies))
    ids = [answer(line)[2].get("id") for _ in bodies]
    assert ids == [body["id"] if body["features"] else None for body in bodies]


@pytest.mark.parametrize(("version", "more"), [("1.0", []), ("1.1", ["Connection: close"])])
def test_a_connection_is_closed_if_the_caller_wants_that(server, line, version, more):
    line.sendall(request(server, {"features": PERSON}, *more, version=version))
    status, headers, _ = answer(line)
    assert (status, headers["connection"], line.recv(1)) == (200, "close", b"")


def test_a_wrong_key_is_refused_before_the_body_has_come(server, line):
    line.sendall(request(server, {"features": PERSON}, key="monitor")[:-5])
    assert answer(line)[0] == 403
