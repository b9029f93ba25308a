"""Two bounded loads: wrk as fast as answers come, and requests at a steady rate."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np

from tests.service.support import Server


@dataclass(frozen=True)
class Target:
    """A route of a running server, and a file with a request's body on each line."""

    server: Server
    path: str
    bodies: Path

    @classmethod
    def of(cls, server: Server, path: str, documents: Iterable[object]) -> "Target":
        bodies = server.folder / f"bodies-{server.port}-{len(path)}.jsonl"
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


def steady(target: Target, rate: float, seconds: float, until: Callable[[], bool] = bool) -> Result:
    """Latency counts from when a request was due, and only for those that were accepted."""
    return asyncio.run(_steady(target, rate, seconds, until))


async def _steady(target: Target, rate: float, seconds: float, until: Callable[[], bool]) -> Result:
    head = f"POST {target.path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: {target.authorization}\r\nContent-Length: %d\r\n\r\n"
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
    latencies: list[float] = []

    async def send(body: bytes, due: float) -> None:
        while idle and idle[-1][0].at_eof():
            idle.pop()[1].close()
        reader, writer = (
            idle.pop() if idle else await asyncio.open_connection("127.0.0.1", target.server.port)
        )
        writer.write(head.encode() % len(body) + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", answer)[0]))
        if answer.startswith(b"HTTP/1.1 200"):
            latencies.append(1000 * (time.perf_counter() - due))
        idle.append((reader, writer))

    bodies, tasks = cycle(target.bodies.read_bytes().splitlines()), []
    start = time.perf_counter()
    for number in range(int(rate * seconds)):
        if until():
            break
        due = start + number / rate
        await asyncio.sleep(due - time.perf_counter())
        tasks.append(asyncio.create_task(send(next(bodies), due)))
    broken = sum(map(bool, await asyncio.gather(*tasks, return_exceptions=True)))
    for _, writer in idle:
        writer.close()
    answers, elapsed = len(tasks) - broken, time.perf_counter() - start
    return Result(
        answers, answers - len(latencies), broken, elapsed, *np.percentile(latencies, [50, 99])
    )
