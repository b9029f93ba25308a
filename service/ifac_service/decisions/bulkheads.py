"""Each kind of work has its own threads and its own limit, so none can crowd out another."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from ifac_service.domain.errors import Overloaded

T = TypeVar("T")


class Bulkhead:
    """Holds up to `capacity` requests, each in a `with` block, and refuses the next.

    A request enters before its body is read, which bounds memory as well as waiting.
    """

    def __init__(self, name: str, *, capacity: int, threads: int) -> None:
        self._free = capacity
        self._threads = ThreadPoolExecutor(threads, name)

    def __enter__(self) -> None:
        if not self._free:
            raise Overloaded("The service is overloaded. Try again shortly.")
        self._free -= 1

    def __exit__(self, *_: object) -> None:
        self._free += 1

    def __deepcopy__(self, _: object) -> Self:
        # A router copies its routes, which must still share the process's one limit.
        return self

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Runs blocking work on this bulkhead's threads."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work)


class LoadShedder:
    """Slows down refusals under overload.

    Refusing costs half of what deciding does, so callers who retry at once could take it all.
    """

    def __init__(self) -> None:
        self._due = 0.0

    async def pace(self) -> None:
        """Returns at once up to 4,000 refusals a second, and always within half a second."""
        now = time.monotonic()
        self._due = min(max(self._due + 1 / 4000, now - 0.25), now + 0.5)
        if self._due > now:
            await asyncio.sleep(self._due - now)


PREDICTIONS = Bulkhead("predictions", capacity=512, threads=1)
BATCHES = Bulkhead("batches", capacity=8, threads=1)
UPLOADS = Bulkhead("uploads", capacity=4, threads=1)
QUERIES = Bulkhead("queries", capacity=128, threads=4)
SCRAPES = Bulkhead("scrapes", capacity=32, threads=1)
PROBES = Bulkhead("probes", capacity=1024, threads=1)
