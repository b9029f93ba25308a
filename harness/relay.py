"""A TCP relay on loopback whose connections can fall silent, as if a firewall forgot them."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select


@contextmanager
def relay(port):
    """Yields its own port, and a function that silences the connections that are open."""
    carried = set()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            carried.add(self)
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
                others = {self.request: upstream, upstream: self.request}
                for end in others:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := (source := select(list(others), [], [])[0][0]).recv(65536):
                    if self in carried:
                        others[source].sendall(data)
                    elif source is upstream:
                        break
                # The caller hears nothing, not even of the server's closing.
                while self not in carried and self.request.recv(65536):
                    pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1], carried.clear
        finally:
            server.shutdown()
