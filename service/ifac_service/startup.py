"""What a server checks and stores once, before any of its workers answers."""

import logging
from contextlib import closing

from ifac.core.errors import IfacError
from ifac.model import model_folder
from ifac_service.auth import single_sign_on
from ifac_service.auth.keys import read_keys
from ifac_service.domain.settings import Settings
from ifac_service.store import review_counts
from ifac_service.store.store import Store, open_store

log = logging.getLogger(__name__)


def prepare(settings: Settings) -> str:
    """Checks the keys, migrates the database and stores the model in it. Returns its version."""
    if settings.model is None:
        raise IfacError("there is no model: set IFAC_MODEL to a model folder")
    has_keys = settings.auth == "on" and bool(read_keys(settings.keys_file))
    if settings.oidc_issuer:
        single_sign_on.check_settings(settings)
    elif settings.auth == "on" and not has_keys:
        raise IfacError(
            f"there are no keys in {settings.keys_file}. Make one with `ifac keys add NAME --role "
            "ROLE`, or set IFAC_AUTH=off to let anyone who can reach the service do anything"
        )
    files = model_folder.read(settings.model)
    with closing(open_store(settings, create=True)) as store:
        _check_auth(settings, store)
        version = store.register(files)
        review_counts.count_earlier(store)
        return version


def _check_auth(settings: Settings, store: Store) -> None:
    """A missing keys file must not open a database that keys have guarded."""
    if settings.auth == "on":
        store.set_flag("keys", True)
    elif settings.auth == "off":
        log.warning("IFAC_AUTH is off: whoever can reach the service is an admin")
    elif store.flag("keys"):
        raise IfacError(
            f"this database has been served with keys, and there is no {settings.keys_file}. Name "
            "the keys file in IFAC_KEYS_FILE, or set IFAC_AUTH=off to let anyone do anything"
        )
    else:
        log.warning("There is no keys file, so auth is off: any user of this machine is an admin")
