"""Two bounded loads: wrk as fast as answers come, and requests at a steady rate."""

import asyncio
import gc
import json
import re
import subprocess
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import uvloop

from harness.servers import Server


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


async def _steady(
    target: Target, rate: float, seconds: float, pool: int, until: Callable[[], bool]
) -> Result:
    head = f"POST {target.path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: {target.authorization}\r\nContent-Length: %d\r\n\r\n"
    bodies = cycle(target.bodies.read_bytes().splitlines())
    address = "127.0.0.1", target.server.port
    opened = [await asyncio.open_connection(*address) for _ in range(pool)]
    idle, running, statuses, latencies = deque(opened), set(), [], []

    async def send(
        connection: tuple[asyncio.StreamReader, asyncio.StreamWriter], due: float
    ) -> None:
        (reader, writer), body = connection, next(bodies)
        writer.write(head.encode() % len(body) + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
        statuses.append(int(answer[9:12]))
        if statuses[-1] == 200:
            latencies.append(1000 * (time.perf_counter() - due))
        idle.append(connection)

    start, count = time.perf_counter(), 0
    # The collector's pauses would count as the server's latency.
    gc.disable()
    while count < rate * seconds and not until():
        due, count = start + count / rate, count + 1
        while (early := due - time.perf_counter()) > 0:
            await asyncio.sleep(max(early, 0.001))
        if idle:
            running.add(task := asyncio.create_task(send(idle.popleft(), due)))
            task.add_done_callback(running.discard)
    elapsed = time.perf_counter() - start
    await asyncio.gather(*running, return_exceptions=True)
    gc.enable()
    for _, writer in opened:
        writer.close()
    refused, broken = len(statuses) - len(latencies), count - len(statuses)
    return Result(len(statuses), refused, broken, elapsed, *np.percentile(latencies, [50, 99]))
