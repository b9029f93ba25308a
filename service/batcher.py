"""Lets concurrent requests share one call of the model and one commit."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from ifac.explanation import Answer
from service.desk import Desk, Entry
from service.http.lanes import SINGLE
from service.store.database import PATIENCE, Unreachable

#: Turns of the event loop, each of which takes microseconds when it has nothing to do.
TURNS = 4
#: The largest batch: it may hold the event loop, which accepts one connection in each turn.
LARGEST = 64


class Batcher:
    """Never waits for a batch to fill: a batch is whatever has come in by the time it starts."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._waiting: list[tuple[Entry, asyncio.Future[Answer]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, entry: Entry) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((entry, future))
        self._task = self._task or loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch, self._waiting = self._waiting[:LARGEST], self._waiting[LARGEST:]
            started = time.monotonic()
            results: Sequence[Answer | Exception]
            try:
                results = await self._decide([entry for entry, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
            await self._give_way(time.monotonic() - started)
        self._task = None

    async def _gather(self) -> None:
        """Takes in what has already reached the sockets, since a commit costs many rows' time."""
        for _ in range(TURNS):
            before = len(self._waiting)
            await asyncio.sleep(0)
            if len(self._waiting) == before:
                return

    async def _give_way(self, seconds: float) -> None:
        """Lets answers leave and requests come in. Under load, new connections need many turns."""
        until = time.monotonic() + seconds
        for turn in range(TURNS + len(self._waiting) // 2):
            if turn >= TURNS and time.monotonic() > until:
                return
            await asyncio.sleep(0)

    async def _decide(self, entries: list[Entry]) -> Sequence[Answer | Exception]:
        if self._desk.store.sqlite:
            # Waking a thread takes as long as deciding, so it is only for what must wait.
            with suppress(Unreachable):
                return self._desk.decide(entries, patience=0)
        try:
            async with asyncio.timeout(3 * PATIENCE):
                return await SINGLE.run(lambda: self._desk.decide(entries))
        except TimeoutError:
            raise Unreachable("the database does not answer") from None
