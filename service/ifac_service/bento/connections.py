"""Closes idle connections, which would otherwise use up the process's file descriptors.

Uvicorn times only the silence after an answer, and not a connection that never finishes a request.
"""

import asyncio
import resource
from typing import Any

from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_DESCRIPTORS = 65_536
#: The descriptors that are kept for the database, uploads and a burst of new connections.
_SPARE = 200


def close_idle_connections(seconds: int) -> None:
    """Makes the server in this process close them after so long, and sooner if it runs short."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = max(
        soft, MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MOST_DESCRIPTORS)
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    most_open = max(limit - _SPARE, limit // 2)
    #: The connections that wait for a request, with the time since when, oldest first.
    idle: dict[HttpToolsProtocol, float] = {}
    sweeping = False

    def close_oldest() -> None:
        oldest = next(iter(idle))
        del idle[oldest]
        oldest.transport.close()

    def sweep(loop: asyncio.AbstractEventLoop) -> None:
        while idle and next(iter(idle.values())) < loop.time() - seconds:
            close_oldest()
        loop.call_later(1, sweep, loop)

    class Protocol(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            nonlocal sweeping
            super().connection_made(transport)
            self.timeout_keep_alive = seconds
            if len(self.connections) > most_open and idle:
                close_oldest()
            idle[self] = self.loop.time()
            if not sweeping:
                sweeping = True
                sweep(self.loop)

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
