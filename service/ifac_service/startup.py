"""What a server checks and stores once, before any of its workers answers."""

from contextlib import closing

from ifac.core.errors import IfacError
from ifac.model import model_folder
from ifac_service.auth.keys import read_keys
from ifac_service.domain.settings import Settings
from ifac_service.store.store import open_store


def prepare(settings: Settings) -> str:
    """Checks the keys, migrates the database and stores the model in it. Returns its version."""
    if settings.model is None:
        raise IfacError("there is no model: set IFAC_MODEL to a model folder")
    if settings.auth == "on" and not read_keys(settings.keys_file):
        raise IfacError(
            f"there are no keys in {settings.keys_file}. Make one with `ifac keys add NAME --role "
            "ROLE`, or set IFAC_AUTH=off to let anyone who can reach the service do anything"
        )
    files = model_folder.read(settings.model)
    with closing(open_store(settings, create=True)) as store:
        return store.register(files)
