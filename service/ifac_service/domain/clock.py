"""Times as the database holds them: nanoseconds since 1970, in UTC."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 10**9
HOUR = 3600 * SECOND
#: Later than every time.
NEVER = 2**63 - 1
#: The years that a stored time can be in.
YEARS = range(1900, 2201)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(nanoseconds: int) -> datetime:
    """A stored time, to the microsecond."""
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def as_nanoseconds(moment: datetime) -> int:
    """Within what 64 bits hold. A time without a zone is UTC."""
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return max(-(2**62), min((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 2**63 - 2**50))


def parse_time(text: str, *, end: bool = False) -> int:
    """An ISO date or time. As the `end` of a period, a date includes its whole day."""
    moment = as_nanoseconds(datetime.fromisoformat(text))
    return moment + 24 * HOUR if end and len(text) <= len("2000-01-01") else moment


def days_ago(days: float) -> int:
    """The time so many days before now."""
    return time.time_ns() - int(days * 24 * HOUR)
