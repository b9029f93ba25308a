"""Accepts connections in bulk, and closes idle ones, which would use up the file descriptors.

Uvicorn times only the silence after an answer, and not a connection that never finishes a request.
"""

import asyncio
import os
import resource
import socket
from contextlib import suppress
from typing import Any

from uvicorn.config import HTTP_PROTOCOLS

from ifac_service.api.fast_path import PredictFastPath
from ifac_service.bento.http_protocol import HttpProtocol

MOST_DESCRIPTORS = 65_536
#: The descriptors that are kept for the database, uploads and a burst of new connections.
_SPARE = 200


def manage_connections(
    listening: int, idle_seconds: int, fast_path: PredictFastPath | None
) -> None:
    """Sets up the server in this process. `listening` is the descriptor of its socket."""
    most_open = _most_open()
    #: The connections that wait for a request, with the time since when, oldest first.
    idle: dict[HttpProtocol, float] = {}
    opening: set[asyncio.Task[Any]] = set()
    sweeping = False

    def close_oldest() -> None:
        oldest = next(iter(idle))
        del idle[oldest]
        oldest.transport.close()

    def sweep(loop: asyncio.AbstractEventLoop) -> None:
        while idle and next(iter(idle.values())) < loop.time() - idle_seconds:
            close_oldest()
        loop.call_later(1, sweep, loop)

    class Protocol(HttpProtocol):
        def connection_made(self, transport: Any) -> None:
            nonlocal sweeping
            super().connection_made(transport)
            self.fast_path = fast_path
            if len(self.connections) > most_open and idle:
                close_oldest()
            idle[self] = self.loop.time()
            if not sweeping:
                sweeping = True
                sweep(self.loop)
            self._accept_more()

        def _accept_more(self) -> None:
            """The event loop accepts one in each turn, and under load its turns are long.

            A worker with few connections takes no more, so that a burst spreads over all workers.
            """
            count = len(self.connections)
            if (more := min(count // 16, most_open - count - len(opening))) <= 0:
                return
            # A copy, which cannot keep the port open once the server has closed it.
            with suppress(OSError), socket.socket(fileno=os.dup(listening)) as listener:
                for _ in range(more):
                    accepted, _address = listener.accept()
                    connecting = self.loop.connect_accepted_socket(self._another, accepted)
                    opening.add(task := self.loop.create_task(connecting))
                    task.add_done_callback(opening.discard)

        def _another(self) -> Protocol:
            return Protocol(self.config, self.server_state, self.app_state)

        def on_headers_complete(self) -> None:
            idle.pop(self, None)
            super().on_headers_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline and not self.transport.is_closing():
                idle[self] = self.loop.time()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            idle.pop(self, None)
            super().connection_lost(exc)

    # BentoML gives Uvicorn no protocol, so it takes this one.
    HTTP_PROTOCOLS["auto"] = Protocol  # type: ignore[assignment]


def _most_open() -> int:
    """Raises the limit on descriptors, and returns how many of them connections may have."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = max(
        soft, MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MOST_DESCRIPTORS)
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return max(limit - _SPARE, limit // 2)
