"""Named keys with one role each, stored as hashes in a TOML file."""

import hashlib
import logging
import re
import secrets
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import tomli_w

from ifac.core.errors import IfacError
from ifac_service.domain.identity import ANYONE, Caller, Role

log = logging.getLogger(__name__)


class ApiKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of the keys file."""

    name: str
    role: Role
    sha256: str = ""
    created: datetime | None = None

    @property
    def id(self) -> str:
        """Tells apart the keys of one name."""
        return self.sha256[:8]


class _KeysFile(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[ApiKey] = []


def digest(secret: bytes) -> str:
    """The hash that is stored. A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def read_keys(path: Path) -> list[ApiKey]:
    """The keys in the file, or none if it does not exist."""
    if not path.exists():
        return []
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _KeysFile).keys
    except (ValueError, msgspec.ValidationError) as error:
        raise IfacError(f"the keys file {path} cannot be read: {error}") from None


def add_key(path: Path, name: str, role: Role) -> str:
    """Makes a key, and returns its secret, which is not stored."""
    if not re.fullmatch(r"\w[\w.@ -]{0,63}", name) or name == ANYONE.name:
        raise IfacError(
            f"a key's name has up to 64 letters, digits and . @ - _, and is not {ANYONE.name!r}"
        )
    secret = f"ifac_{secrets.token_urlsafe(32)}"
    key = ApiKey(name, role, digest(secret.encode()), datetime.now(UTC).replace(microsecond=0))
    _write(path, [*read_keys(path), key])
    return secret


def revoke_keys(path: Path, name_or_id: str) -> int:
    """Removes all keys of a name, or one by its id. Returns how many that were."""
    keys = read_keys(path)
    kept = [key for key in keys if name_or_id not in (key.name, key.id)]
    if len(kept) == len(keys):
        raise IfacError(f"{path} has no key with the name or id {name_or_id!r}")
    _write(path, kept)
    return len(keys) - len(kept)


def _write(path: Path, keys: list[ApiKey]) -> None:
    from ifac.data.writing import replacing

    fields = (msgspec.structs.asdict(key) for key in keys)
    stored = [{name: value for name, value in each.items() if value is not None} for each in fields]
    with replacing(path) as file:
        tomli_w.dump({"keys": stored}, file)


class Keyring:
    """The keys in a file, which may change while the service runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: object = ()
        self._callers: dict[str, Caller] = {}
        self.refresh()

    def find(self, sha256: str) -> Caller | None:
        """Whose key has this hash."""
        return self._callers.get(sha256)

    def refresh(self) -> None:
        """Reads the file again if it has changed."""
        try:
            status = self._path.stat()
            stamp: object = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            stamp = None
        if stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            self._callers = {k.sha256: Caller(k.name, k.role) for k in read_keys(self._path)}
        except (IfacError, OSError) as error:
            # The edit that broke the file may have been meant to revoke a key.
            self._callers = {}
            log.error("No key is accepted: %s", error)
