"""Bounded loads: as fast as answers come, and at a steady rate."""

import asyncio
import gc
import json
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import httptools
import numpy as np
import uvloop

from harness.servers import Server

#: The seconds from the call of `steady` to its first request.
SETTLE = 3


@dataclass(frozen=True)
class Target:
    """A route of a running server, and a file with a request's body on each line."""

    server: Server
    path: str
    bodies: Path

    @classmethod
    def of(cls, server: Server, path: str, documents: Iterable[object]) -> Target:
        bodies = server.folder / f"bodies-{uuid.uuid4().hex}.jsonl"
        bodies.write_text("".join(f"{json.dumps(each)}\n" for each in documents))
        return cls(server, path, bodies)

    @property
    def memory(self) -> float:
        """Of all the server's processes, in MiB."""
        return sum(process.memory_info().rss for process in self.server.processes()) / 2**20

    @property
    def authorization(self) -> str:
        return f"Bearer {self.server.keys.get('score', 'none')}"


@dataclass(frozen=True)
class Result:
    answers: int
    #: Answers that were not 2xx, and requests that got none.
    refused: int
    broken: int
    seconds: float
    #: In milliseconds.
    median: float
    p99: float

    @property
    def rate(self) -> float:
        return (self.answers - self.refused) / self.seconds


def flat_out(target: Target, connections: int, seconds: int) -> Result:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30"]
    command += ["-s", str(Path(__file__).with_name("post.lua")), target.server.url + target.path]
    command += ["--", str(target.bodies), target.authorization]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Result(*json.loads(printed.splitlines()[-1]))


def steady(
    target: Target, rate: float, seconds: float, pool: int = 64, until: Callable[[], bool] = bool
) -> Result:
    """Sends on time over a pool of connections, as a load balancer would.

    Latency counts from when a request was due, and only for those that were accepted. A request
    that finds no free connection counts as broken.
    """
    return uvloop.run(_steady(target, rate, seconds, pool, until))


def flood(target: Target, connections: int, seconds: float) -> Result:
    """Each connection sends again at once. Unlike wrk's, the latency leaves refusals out."""
    return uvloop.run(_steady(target, None, seconds, connections, bool))


class _Connection(asyncio.Protocol):
    """One request at a time, with as little work as can be: the load shares the server's cores."""

    def __init__(self, answered: Callable[[_Connection, int], None]) -> None:
        self.answered, self.parser, self.due = answered, httptools.HttpResponseParser(self), 0.0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_message_complete(self) -> None:
        self.answered(self, self.parser.get_status_code())


async def _steady(
    target: Target, rate: float | None, seconds: float, pool: int, until: Callable[[], bool]
) -> Result:
    head = f"POST {target.path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: {target.authorization}\r\nContent-Length: %d\r\n\r\n"
    bodies = target.bodies.read_bytes().splitlines()
    requests = cycle([head.encode() % len(body) + body for body in bodies])
    latencies, refusals = [], []

    def answered(connection: _Connection, status: int) -> None:
        (latencies if status == 200 else refusals).append(time.perf_counter() - connection.due)
        idle.append(connection)

    connect = asyncio.get_running_loop().create_connection
    address = partial(_Connection, answered), "127.0.0.1", target.server.port
    start = time.perf_counter()
    opened = [(await connect(*address))[1] for _ in range(pool)]
    # A load balancer's pool has been open for a while.
    await asyncio.sleep(start + SETTLE - time.perf_counter() if rate else 0)
    idle, start, count = opened.copy(), time.perf_counter(), 0
    # The collector's pauses would count as the server's latency.
    gc.disable()
    while (now := time.perf_counter()) < start + seconds and not until():
        for _ in range(min(int((now - start) * rate) + 1 - count if rate else len(idle), 256)):
            if idle:
                connection = idle.pop()
                connection.due = start + count / rate if rate else now
                connection.transport.write(next(requests))
            count += 1
        await asyncio.sleep(0.001)
    sent = time.perf_counter()
    while len(idle) < pool and time.perf_counter() < sent + 30:
        await asyncio.sleep(0.001)
    gc.enable()
    for connection in opened:
        connection.transport.close()
    answers, elapsed = len(latencies) + len(refusals), time.perf_counter() - start
    percentiles = 1000 * np.percentile(latencies, [50, 99])
    return Result(answers, len(refusals), count - answers, elapsed, *percentiles)
