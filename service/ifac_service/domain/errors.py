"""The service's named errors. `api/errors.py` gives each its HTTP status."""

from ifac.core.errors import IfacError


class RequestError(Exception):
    """A request that is refused.

    `detail` may quote the request, so it goes to the caller and never into a log. `field` is the
    part of the request that is at fault, such as `features.age`.
    """

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__()
        self.detail = detail
        self.field = field


class MalformedRequest(RequestError):
    """The request cannot be parsed."""


class InvalidInput(RequestError):
    """A field is missing, unknown, or has a value that it cannot take."""


class UnsupportedMediaType(RequestError):
    """The body is in a format that the route does not read."""


class TooLarge(RequestError):
    """The request is over a stated limit."""


class TooSlow(RequestError):
    """The body did not arrive in time."""


class NotAuthenticated(RequestError):
    """The request has no valid key or session."""


class NotAllowed(RequestError):
    """The caller's role, or the page that the request comes from, may not do this."""


class NotFound(RequestError):
    """Nothing that the caller may see has this id."""


class Conflict(RequestError):
    """The request contradicts what is on record."""


class Overloaded(RequestError):
    """The worker holds as many requests of this kind as it may. Nothing was done."""


class NoRoomForUpload(RequestError):
    """The temporary folder or the database has no room for a job."""


class ProviderUnavailable(RequestError):
    """The identity provider does not answer."""


class DatabaseError(IfacError):
    """A statement failed. The message quotes no data, so it can be logged."""


class DatabaseUnavailable(DatabaseError):
    """The database is down, full or locked. Trying again later may succeed."""


class DatabaseBusy(DatabaseUnavailable):
    """Another writer holds SQLite's lock. Nothing was written."""


class DatabaseFull(DatabaseUnavailable):
    """The database's disk has no room."""


class DuplicateRow(DatabaseUnavailable):
    """Another writer took the same unique value first, or the same rows. A second try sees them."""


class InvalidStatement(DatabaseError):
    """The database rejects the statement itself. That is a fault, which no retry will cure."""
