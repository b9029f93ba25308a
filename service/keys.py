"""Named keys with one role each, stored as hashes in a TOML file."""

import hashlib
import logging
import re
import secrets
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
import tomli_w

from ifac.errors import IfacError

Role = Literal["score", "review", "monitor", "admin"]
log = logging.getLogger(__name__)


class Key(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    role: Role
    sha256: str = ""
    created: datetime | None = None

    @property
    def id(self) -> str:
        return self.sha256[:8]

    @property
    def reviews(self) -> bool:
        return self.role in ("review", "admin")

    @property
    def owner(self) -> str | None:
        """The name whose decisions and jobs alone this key may see; None if it sees all."""
        return self.name if self.role == "score" else None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[Key] = []


#: Whoever calls while auth is off.
ANYONE = Key("local", "admin")


def digest(secret: bytes) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret).hexdigest()


def read_keys(path: Path) -> list[Key]:
    if not path.exists():
        return []
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _File).keys
    except (ValueError, msgspec.ValidationError) as error:
        raise IfacError(f"the keys file {path} cannot be read: {error}") from None


def add_key(path: Path, name: str, role: Role) -> str:
    """Returns the secret, which is not stored."""
    if not re.fullmatch(r"\w[\w.@ -]{0,63}", name) or name == ANYONE.name:
        raise IfacError(
            f"a key's name has up to 64 letters, digits and . @ - _, and is not {ANYONE.name!r}"
        )
    secret = f"ifac_{secrets.token_urlsafe(32)}"
    key = Key(name, role, digest(secret.encode()), datetime.now(UTC).replace(microsecond=0))
    _write(path, [*read_keys(path), key])
    return secret


def revoke_keys(path: Path, name_or_id: str) -> int:
    keys = read_keys(path)
    kept = [key for key in keys if name_or_id not in (key.name, key.id)]
    if len(kept) == len(keys):
        raise IfacError(f"{path} has no key with the name or id {name_or_id!r}")
    _write(path, kept)
    return len(keys) - len(kept)


def _write(path: Path, keys: list[Key]) -> None:
    from ifac.files.writing import replacing

    fields = (msgspec.structs.asdict(key) for key in keys)
    stored = [{name: value for name, value in each.items() if value is not None} for each in fields]
    with replacing(path) as file:
        tomli_w.dump({"keys": stored}, file)


class Keyring:
    """The keys in a file, which may change while the service runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: object = ()
        self._keys: dict[str, Key] = {}
        self.refresh()

    def find(self, sha256: str) -> Key | None:
        return self._keys.get(sha256)

    def refresh(self) -> None:
        try:
            status = self._path.stat()
            stamp: object = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            stamp = None
        if stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            self._keys = {key.sha256: key for key in read_keys(self._path)}
        except (IfacError, OSError) as error:
            # The edit that broke the file may have been meant to revoke a key.
            self._keys = {}
            log.error("No key is accepted: %s", error)
