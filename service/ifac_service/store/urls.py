"""Reads a database's URL as operators write it."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import sqlalchemy as sa

from ifac.core.errors import IfacError

# A password may hold any sign, so it ends at the last @ before the options.
_POSTGRES = re.compile(
    r"(?s)postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*?)(?::(?P<password>(?:(?!\?\w+=[^@]*(?:@[^/]*)?$).)*))?@)?"
    r"(?P<hosts>[^@/?]*)(?:/(?P<name>[^@?]*))?(?:\?(?P<options>\w+=.*))?"
)
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([^:\[\]]*))(?::([0-9]{1,5}))?")
_NO_URL = "the database URL is neither sqlite:///FILE nor postgresql://USER:PASSWORD@HOST/NAME"


def resolve(url: str) -> sa.URL:
    """The URL with its driver named, and a SQLite path made absolute. No error quotes it."""
    if found := _POSTGRES.fullmatch(url):
        return _postgres(found)
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError, ValueError:
        raise IfacError(_NO_URL) from None
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise IfacError(_NO_URL)
    return parsed.set(database=str(Path(str(parsed.database)).absolute()))


def _postgres(found: re.Match[str]) -> sa.URL:
    addresses = [_ADDRESS.fullmatch(each) for each in found["hosts"].split(",")]
    hosts = [unquote(each[1] or each[2]) for each in addresses if each]
    ports = [each[3] or "5432" for each in addresses if each]
    if len(hosts) < len(addresses):
        raise IfacError(_NO_URL)
    # As options, which is the only way in which SQLAlchemy takes several hosts.
    options = {"host": ",".join(hosts)} if any(hosts) else {}
    if len(hosts) > 1 or any(each and each[3] for each in addresses):
        options["port"] = ",".join(ports)
    options |= dict(parse_qsl(found["options"]))
    if "," in options.get("host", ""):
        options.setdefault("target_session_attrs", "read-write")
    user, password, name = (
        found[key] and unquote(found[key]) for key in ("user", "password", "name")
    )
    return sa.URL.create("postgresql+psycopg", user, password, database=name, query=options)
