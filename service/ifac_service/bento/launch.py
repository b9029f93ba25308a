"""Starts BentoML on a model folder."""

import os
import tempfile
from contextlib import chdir
from ipaddress import ip_address
from pathlib import Path

from ifac_service.bento.address import check_address
from ifac_service.bento.environment import export_settings
from ifac_service.domain.settings import read_settings


def launch(model: Path, host: str, port: int, **overrides: object) -> None:
    """Serves until a signal stops it. `overrides` are settings."""
    host = "127.0.0.1" if host == "localhost" else host
    check_address(host, port)
    settings = read_settings(model=model, **overrides)
    asked_for_keys = {"auth", "keys_file", "oidc_issuer"} & settings.model_fields_set
    if not asked_for_keys and ip_address(host).is_loopback and not settings.keys_file.exists():
        settings = settings.model_copy(update={"auth": "local"})
    export_settings(settings)
    # Workers import from their directory first, so it must not be one with a user's modules.
    with tempfile.TemporaryDirectory(prefix="ifac-bentoml-") as home, chdir(home):
        os.environ["BENTOML_HOME"] = home
        # BentoML reads its home, and the service its settings, when they are imported.
        from ifac_service.bento.service import Ifac

        Ifac.serve_http(host=host, port=port)  # type: ignore[attr-defined]
