"""Lets concurrent requests share one call of the model and one commit."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ifac.explanation import Answer
from service.desk import Desk, Entry
from service.store.database import PATIENCE, Unreachable


class Batcher:
    """Never waits for a batch to fill: a batch is whatever came in during the last one."""

    def __init__(self, desk: Desk) -> None:
        self._decide = desk.decide
        self._waiting: list[tuple[Entry, asyncio.Future[Answer]]] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "decisions")

    def submit(self, entry: Entry) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((entry, future))
        self._task = self._task or loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch, self._waiting = self._waiting, []
            results: Sequence[Answer | Exception]
            try:
                async with asyncio.timeout(3 * PATIENCE):
                    entries = [entry for entry, _ in batch]
                    results = await loop.run_in_executor(self._thread, self._decide, entries)
            except TimeoutError:
                results = [Unreachable("the database does not answer")] * len(batch)
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._task = None
