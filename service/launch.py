"""Starts BentoML on a model folder."""

import os
import socket
import tempfile
from contextlib import chdir
from ipaddress import ip_address
from pathlib import Path

from ifac.errors import IfacError
from service.settings import read_settings

#: The directory that holds our packages. From there, a user's `service.py` cannot shadow ours.
PACKAGES = Path(__file__).parent.parent


def check_address(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except ValueError:
        raise IfacError(f"--host takes an IP address such as 127.0.0.1, not {host!r}") from None
    except OSError as error:
        raise IfacError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}"
        ) from None


def launch(model: Path, host: str, port: int, **overrides: object) -> None:
    """Serves until a signal stops it. `overrides` are settings."""
    host = "127.0.0.1" if host == "localhost" else host
    check_address(host, port)
    settings = read_settings(**overrides)
    stated = {"auth", "keys_file"} & settings.model_fields_set
    if not stated and ip_address(host).is_loopback and not settings.keys_file.exists():
        os.environ["IFAC_AUTH"] = "off"
    from service.store.database import resolve

    os.environ["IFAC_MODEL"] = str(model.absolute())
    os.environ["IFAC_WORKERS"] = str(settings.workers)
    os.environ["IFAC_KEYS_FILE"] = str(settings.keys_file.absolute())
    database = resolve(settings.database_url)
    os.environ["IFAC_DATABASE_URL"] = database.render_as_string(hide_password=False)
    with tempfile.TemporaryDirectory(prefix="ifac-bentoml-") as home, chdir(PACKAGES):
        os.environ["BENTOML_HOME"] = home
        # BentoML reads its home, and the service its settings, when they are imported.
        from service.bento import Ifac

        Ifac.serve_http(host=host, port=port)  # type: ignore[attr-defined]
