"""Checks the address to listen on, since BentoML would fail late and with a traceback."""

import os
import socket
from ipaddress import ip_address

from ifac.core.errors import IfacError


def check_address(host: str, port: int) -> None:
    """Raises `IfacError` unless `host` is an IP address whose port is free."""
    try:
        family = socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except ValueError:
        raise IfacError(f"--host takes an IP address such as 127.0.0.1, not {host!r}") from None
    except OSError as error:
        raise IfacError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}"
        ) from None
