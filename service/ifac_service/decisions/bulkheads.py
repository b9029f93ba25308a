"""Each kind of work has its own threads and its own limit, so none can crowd out another."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from ifac_service.domain.errors import DatabaseUnavailable, Overloaded
from ifac_service.domain.identity import Caller


class Bulkhead:
    """Holds up to `capacity` requests of one caller, and twice as many in all.

    So no one caller can shut the others out. A request enters before its body is read, which
    bounds memory as well as waiting.
    """

    def __init__(self, name: str, *, capacity: int, threads: int) -> None:
        self._capacity = capacity
        self._held: Counter[Caller | None] = Counter()
        self._total = 0
        self._threads = ThreadPoolExecutor(threads, name)
        self._failed_at = -math.inf

    def enter(self, caller: Caller | None) -> None:
        """Takes a place, or raises `Overloaded`. All who have no key count as one caller."""
        if self._held[caller] >= self._capacity or self._total >= 2 * self._capacity:
            raise Overloaded("The service is overloaded. Try again shortly.")
        self._held[caller] += 1
        self._total += 1

    def leave(self, caller: Caller | None) -> None:
        """Gives back a place."""
        self._held[caller] -= 1
        self._total -= 1

    @contextmanager
    def place(self, caller: Caller | None) -> Iterator[None]:
        """Holds a place for the block."""
        self.enter(caller)
        try:
            yield
        finally:
            self.leave(caller)

    def __deepcopy__(self, _: object) -> Self:
        # A router copies its routes, which must still share the process's one limit.
        return self

    def run[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Runs blocking work on this bulkhead's threads.

        When the database fails one request, those in line fail with it, and do not each wait out
        its deadline in turn.
        """
        queued_at = time.monotonic()

        def unless_in_vain() -> T:
            if self._failed_at > queued_at:
                raise DatabaseUnavailable("the database failed the request before this one")
            try:
                return work()
            except DatabaseUnavailable:
                self._failed_at = time.monotonic()
                raise

        return asyncio.get_running_loop().run_in_executor(self._threads, unless_in_vain)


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
REASONS = Bulkhead("reasons", capacity=64, threads=1)
SIGN_ONS = Bulkhead("sign-ons", capacity=32, threads=4)
SCRAPES = Bulkhead("scrapes", capacity=32, threads=1)
PROBES = Bulkhead("probes", capacity=1024, threads=1)
