"""What a server tells its workers. BentoML starts them, so the environment is the only channel."""

import atexit
import os
import shutil
import tempfile

from ifac_service.domain.settings import Settings

VERSION, COUNTERS = "_IFAC_VERSION", "_IFAC_COUNTERS"


def export_settings(settings: Settings) -> None:
    """Makes `read_settings` give these settings, also in a process with another directory."""
    from ifac_service.store.urls import resolve

    values = settings.model_dump(exclude_none=True) | {
        "model": settings.model.absolute() if settings.model else "",
        "keys_file": settings.keys_file.absolute(),
    }
    if (url := resolve(settings.database_url)).get_backend_name() == "sqlite":
        values["database_url"] = url.render_as_string()
    os.environ.update({f"IFAC_{name.upper()}": str(value) for name, value in values.items()})


def limit_native_threads() -> None:
    """These pools would have a thread for each core of the host. Ours follow the CPU limit."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


def create_counters_folder() -> None:
    """BentoML's own folder for counters is shared by all servers, and wiped whenever one starts."""
    os.environ[COUNTERS] = tempfile.mkdtemp(prefix="ifac-counters-")
    atexit.register(shutil.rmtree, os.environ[COUNTERS], ignore_errors=True)
