"""Uvicorn's HTTP, which first offers a small `POST /predict` to the fast path.

It extends private parts of Uvicorn, which is why `pyproject.toml` pins its minor version.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ifac_service.api.fast_path import PredictFastPath, header_lines

#: A body is collected before anything is checked, so it must be small, and come within seconds.
MOST_BYTES, MOST_SECONDS = 16 << 10, 0.05
_UNUSUAL = frozenset([b"expect", b"upgrade", b"transfer-encoding"])


class _Exchange:
    """A request on the fast path. It has what Uvicorn looks at in a request of its own."""

    response_started = response_complete = disconnected = False
    message_event = asyncio.Event()

    def __init__(self, protocol: HttpProtocol, keep_alive: bool) -> None:
        self._protocol = protocol
        self.keep_alive = keep_alive

    def reply(self, status: int, lines: bytes, body: bytes) -> None:
        protocol = self._protocol
        self.response_started = self.response_complete = True
        if protocol.transport.is_closing():
            return
        lines += header_lines(protocol.server_state.default_headers)
        if not self.keep_alive:
            lines += b"connection: close\r\n"
        whole = b"%b%bcontent-length: %d\r\n\r\n%b" % (STATUS_LINE[status], lines, len(body), body)
        protocol.transport.write(whole)
        if not self.keep_alive:
            protocol.transport.close()
        protocol.on_response_complete()


class HttpProtocol(HttpToolsProtocol):
    """Uvicorn hears of a request only once it is clear that the fast path will not take it."""

    fast_path: PredictFastPath | None = None
    #: What has come of a body that may be for the fast path; None if there is no such request.
    _body: bytes | None = None
    _impatience: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes | memoryview) -> None:
        """Many clients send the headers and the body apart."""
        super().data_received(data)
        if self._body is not None and not self._impatience:
            self._impatience = self.loop.call_later(MOST_SECONDS, self._hand_over)

    def on_message_begin(self) -> None:
        """Called by the parser, as are the four that follow."""
        self.url = b""
        self._headers: list[tuple[bytes, bytes]] = []

    def on_header(self, name: bytes, value: bytes) -> None:
        """Tidies it as Uvicorn does."""
        self._headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        """Decides which way the request takes."""
        self._body = b""
        self._by_name = headers = dict(self._headers)
        if not (
            self.fast_path
            and (self.parser.get_method(), self.url) == (b"POST", b"/predict")
            and (self.cycle is None or self.cycle.response_complete)
            and not self.flow.write_paused
            and len(headers) == len(self._headers)
            and b"host" in headers
            and _UNUSUAL.isdisjoint(headers)
            and int(headers.get(b"content-length", 0)) <= MOST_BYTES
        ):
            self._hand_over()

    def on_body(self, body: bytes) -> None:
        """Takes a part of the body."""
        if self._body is None:
            super().on_body(body)
        else:
            self._body += body

    def on_message_complete(self) -> None:
        """Offers the request to the fast path."""
        if self._body is not None and self.fast_path:
            keep_alive = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
            exchange: Any = _Exchange(self, keep_alive)
            request = self._by_name, self._body, self.server, self.client
            if self.fast_path.take(*request, exchange.reply):
                self.cycle = exchange
                self._stop_collecting()
                return
        self._hand_over()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        """Sets no timer, as `connections.py` closes idle connections."""
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def shutdown(self) -> None:
        """A request that has begun is still answered."""
        self._hand_over()
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        """Forgets a request that was cut short."""
        self._stop_collecting()
        super().connection_lost(exc)

    def _hand_over(self) -> None:
        """Tells Uvicorn what the parser has said of this request so far."""
        if (body := self._body) is None:
            return
        url = self.url
        self._stop_collecting()
        super().on_message_begin()
        super().on_url(url)
        for name, value in self._headers:
            super().on_header(name, value)
        super().on_headers_complete()
        if body:
            super().on_body(body)

    def _stop_collecting(self) -> None:
        if self._impatience:
            self._impatience.cancel()
        self._body = self._impatience = None
