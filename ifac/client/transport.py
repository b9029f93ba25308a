"""Sends requests that are safe to repeat, until they get through or the time is up."""

import json
import random
import time
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any
from uuid import UUID

import httpx

from ifac.core.errors import IfacError

#: The statuses that a later try may not get: ours under overload or in an outage, and a proxy's.
PASSING = (408, 429, 502, 503, 504)
FIRST_WAIT, LONGEST_WAIT = 0.1, 2.0


class ServiceError(IfacError):
    """The service refused a request, or could not be reached in time.

    `status` is the last HTTP status, or None if there was no answer. `field` is the part of the
    request that is at fault, if the service named one.
    """

    def __init__(self, message: str, status: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


def with_retries[T](attempt: Callable[[], T], seconds: float) -> T:
    """The result of `attempt`, which is tried again for so long after its first failure."""
    deadline, wait = None, FIRST_WAIT
    while True:
        try:
            return attempt()
        except httpx.HTTPStatusError as refusal:
            error, asked = _error_of(refusal.response), _retry_after(refusal.response)
            if error.status not in PASSING:
                raise error from None
        except httpx.UnsupportedProtocol, httpx.LocalProtocolError:
            raise ServiceError(
                "the address must start with http:// or https://, and the key be one line"
            ) from None
        except httpx.TransportError as failure:
            error, asked = ServiceError(f"the service cannot be reached: {failure}"), 0
        deadline = deadline or time.monotonic() + seconds
        # At random, so that callers who failed together do not come back together.
        pause = asked + random.uniform(wait / 2, wait)
        if time.monotonic() + pause > deadline:
            raise error
        time.sleep(pause)
        wait = min(2 * wait, LONGEST_WAIT)


def checked(response: httpx.Response) -> httpx.Response:
    """The response if it is a success. Otherwise it is raised, with its body read."""
    if not response.is_success:
        response.read()
    return response.raise_for_status()


def as_json(document: object) -> bytes:
    """Takes NumPy's and pandas' values too. NaN, NA and NaT are missing."""
    try:
        return json.dumps(_plain(document), allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise IfacError(f"this cannot be sent as JSON: {error}") from None


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "items"):
        return {name: _plain(each) for name, each in value.items()}
    if type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if hasattr(value, "dtype"):
        # By way of its shortest text, or the 32-bit 0.1 would be 0.10000000149.
        return float(str(value)) if value.dtype.kind == "f" else _plain(value.item())
    return value


def _error_of(response: httpx.Response) -> ServiceError:
    ours = response.headers.get("content-type") == "application/problem+json"
    problem: Mapping[str, str] = response.json() if ours else {"detail": response.reason_phrase}
    message = f"the service answered {response.status_code}: {problem['detail']}"
    return ServiceError(message, response.status_code, problem.get("field"))


def _retry_after(response: httpx.Response) -> float:
    """In seconds. The header holds those, or a date."""
    stated = response.headers.get("retry-after", "0")
    try:
        return (
            float(stated)
            if stated.isdigit()
            else max(0.0, (parsedate_to_datetime(stated) - datetime.now(UTC)).total_seconds())
        )
    except TypeError, ValueError:
        return 0
