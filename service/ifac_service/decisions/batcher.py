"""Lets concurrent requests share one call of the model and one commit."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from ifac.model.explanation import Answer
from ifac_service.decisions.bulkheads import PREDICTIONS
from ifac_service.decisions.service import DecisionService
from ifac_service.decisions.validation import ValidatedRequest
from ifac_service.domain.errors import DatabaseBusy, DatabaseUnavailable

#: Turns of the event loop, each of which takes microseconds when it has nothing to do.
TURNS = 4
#: A large batch waits for no more, and tells how fast the worker can be. The largest holds the
#: event loop, and so the probes.
LARGE_BATCH, MAX_BATCH = 64, 128
#: A caller may have as many requests in line as can be decided in this many seconds.
MOST_WAIT = 0.2
#: The limits on that number.
LEAST_PLACES, MOST_PLACES = 2 * LARGE_BATCH, 4096


class Batcher:
    """Never waits for a batch to fill: a batch is whatever has come in by the time it starts."""

    def __init__(self, service: DecisionService) -> None:
        self._service = service
        self._waiting: list[tuple[ValidatedRequest, asyncio.Future[Answer]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, request: ValidatedRequest) -> asyncio.Future[Answer]:
        """The answer, which comes once the request's batch has been committed."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((request, future))
        self._task = self._task or loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            started = time.monotonic()
            await self._gather()
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            results: Sequence[Answer | Exception]
            try:
                results = await self._decide([request for request, _ in batch])
            except Exception as error:
                if isinstance(error, DatabaseUnavailable):
                    # Those in line have waited too, and must not each wait out the deadline again.
                    batch, self._waiting = batch + self._waiting, []
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
            # Lets the answers leave.
            await asyncio.sleep(0)
            if len(batch) >= LARGE_BATCH and not isinstance(results[0], DatabaseUnavailable):
                _fit_places(len(batch) / (time.monotonic() - started))
        self._task = None

    async def _gather(self) -> None:
        """Takes in what has already reached the sockets, since a commit costs many rows' time."""
        for _ in range(TURNS):
            if len(self._waiting) >= LARGE_BATCH:
                return
            before = len(self._waiting)
            await asyncio.sleep(0)
            if len(self._waiting) == before:
                return

    async def _decide(self, requests: list[ValidatedRequest]) -> Sequence[Answer | Exception]:
        service = self._service
        if not service.store.sqlite:
            return await PREDICTIONS.run(lambda: service.decide(requests))
        # Waking a thread takes as long as deciding, so it is only for what must wait.
        decided = service.run_model(requests)
        with suppress(DatabaseBusy):
            return service.log(decided, timeout=0)
        return await PREDICTIONS.run(lambda: service.log(decided))


def _fit_places(rate: float) -> None:
    """Moves a little at a time, so that one slow commit refuses nobody."""
    places = 0.8 * PREDICTIONS.capacity + 0.2 * rate * MOST_WAIT
    PREDICTIONS.capacity = round(min(max(places, LEAST_PLACES), MOST_PLACES))
