"""Each kind of work has its own threads and its own limit, so none can crowd out another."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from ifac_service.domain.errors import DatabaseUnavailable, Overloaded
from ifac_service.domain.identity import Caller

OVERLOADED = "The service is overloaded. Try again shortly."


class Bulkhead:
    """Holds up to `capacity` requests of one caller, and twice as many in all.

    So no one caller can shut the others out. A request enters before its body is read, which
    bounds memory as well as waiting.
    """

    def __init__(self, name: str, *, capacity: int, threads: int) -> None:
        self.capacity = capacity
        self._held: Counter[Caller | None] = Counter()
        self._total = 0
        self._threads = ThreadPoolExecutor(threads, name)
        self._failed_at = -math.inf

    def is_full(self, caller: Caller | None) -> bool:
        """Whether it has no place for this caller. All who have no key count as one."""
        return self._held[caller] >= self.capacity or self._total >= 2 * self.capacity

    def enter(self, caller: Caller | None) -> None:
        """Takes a place, or raises `Overloaded`."""
        if self.is_full(caller):
            raise Overloaded(OVERLOADED)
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
    """Holds refusals back under heavy overload, and with them their callers' connections.

    Refusing costs a quarter of what deciding does, so callers who retry at once could take it all.
    """

    #: So many leave in a second, and any that has been held for `LONGEST` seconds.
    RATE, LONGEST = 6000, 1.0
    #: In seconds: how long the pace may have been unused, and how often held ones are looked at.
    _BURST, _TICK = 0.1, 0.005

    def __init__(self) -> None:
        self._held: deque[tuple[float, Callable[[], object]]] = deque()
        self._due = -math.inf

    def refuse(self, send: Callable[[], object]) -> None:
        """Calls `send`, now or in its turn."""
        now = time.monotonic()
        self._due = min(max(self._due + 1 / self.RATE, now - self._BURST), now + self.LONGEST)
        if self._due <= now:
            send()
            return
        if not self._held:
            asyncio.get_running_loop().call_later(self._TICK, self._release)
        self._held.append((self._due, send))

    def _release(self) -> None:
        held, now = self._held, time.monotonic()
        while held and held[0][0] <= now:
            held.popleft()[1]()
        if held:
            asyncio.get_running_loop().call_later(self._TICK, self._release)


#: `Batcher` fits its capacity to the rate at which the worker decides.
PREDICTIONS = Bulkhead("predictions", capacity=512, threads=1)
BATCHES = Bulkhead("batches", capacity=8, threads=1)
UPLOADS = Bulkhead("uploads", capacity=4, threads=1)
QUERIES = Bulkhead("queries", capacity=128, threads=4)
REASONS = Bulkhead("reasons", capacity=64, threads=1)
SIGN_ONS = Bulkhead("sign-ons", capacity=32, threads=4)
SCRAPES = Bulkhead("scrapes", capacity=32, threads=1)
PROBES = Bulkhead("probes", capacity=1024, threads=1)
