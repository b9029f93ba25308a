"""What a server checks and prepares once, before it starts its workers."""

import atexit
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from ifac.errors import IfacError
from service.keys import read_keys
from service.settings import Settings

#: How the server tells its workers the model version, and the folder for their counters.
VERSION, COUNTERS = "_IFAC_VERSION", "_IFAC_COUNTERS"


def prepare(settings: Settings, model: Path) -> None:
    """Workers load the model from the database, so a replaced one serves what the others do."""
    # These pools would have a thread for each core of the host. Ours follow the CPU limit.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from ifac import folder
    from service.store.store import open_store

    if settings.auth == "on" and not read_keys(settings.keys_file):
        raise IfacError(
            f"there are no keys in {settings.keys_file}. Make one with `ifac keys add NAME --role "
            "ROLE`, or set IFAC_AUTH=off to let anyone who can reach the service do anything"
        )
    files = folder.read(model)
    with closing(open_store(settings, create=True)) as store:
        os.environ[VERSION] = store.register(files)
    # BentoML's own folder for counters is shared by all servers, and wiped whenever one starts.
    os.environ[COUNTERS] = tempfile.mkdtemp(prefix="ifac-counters-")
    atexit.register(shutil.rmtree, os.environ[COUNTERS], ignore_errors=True)
    # Workers start in another directory.
    os.environ["IFAC_DATABASE_URL"] = store.url.render_as_string(hide_password=False)
    os.environ["IFAC_KEYS_FILE"] = str(settings.keys_file.absolute())
    # With this set, BentoML leaves a dead worker dead while the probes stay green.
    os.environ.pop("BENTOML_CONTAINERIZED", None)
