"""Each kind of work has its own threads and its own limit, so none can crowd out another."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from service.errors import Problem

T = TypeVar("T")


class Lane:
    """A request enters before its body is read, which bounds memory as well as waiting."""

    def __init__(self, name: str, *, most: int, threads: int) -> None:
        self._room = most
        self._threads = ThreadPoolExecutor(threads, name)

    def __enter__(self) -> None:
        if not self._room:
            raise Problem(429, "The service is overloaded. Try again shortly.", retry_after="1")
        self._room -= 1

    def __exit__(self, *_: object) -> None:
        self._room += 1

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)


class Refusals:
    """Refusing costs half of what deciding does, so callers who retry at once could take it all."""

    def __init__(self) -> None:
        self._due = 0.0

    async def pace(self) -> None:
        """Returns at once up to 4,000 refusals a second, and always within half a second."""
        now = time.monotonic()
        self._due = min(max(self._due + 1 / 4000, now - 0.25), now + 0.5)
        if self._due > now:
            await asyncio.sleep(self._due - now)


SINGLE = Lane("single", most=512, threads=1)
BULK = Lane("bulk", most=8, threads=1)
UPLOADS = Lane("uploads", most=4, threads=1)
QUERIES = Lane("queries", most=128, threads=4)
MONITORING = Lane("monitoring", most=32, threads=1)
PROBES = Lane("probes", most=1024, threads=1)
