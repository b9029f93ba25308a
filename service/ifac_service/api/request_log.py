"""What every request gets when it is answered: an id, common headers, a log line and a count."""

import itertools
import logging
import re
import secrets

from ifac_service.api.routing import Route
from ifac_service.auth.access import Headers
from ifac_service.domain.errors import DatabaseError, DatabaseUnavailable
from ifac_service.domain.identity import Caller
from ifac_service.monitoring.counters import count_request
from ifac_service.monitoring.readiness import Readiness

log = logging.getLogger(__name__)
COMMON_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_REQUEST_ID = re.compile(rb"[\w.:=-]{1,128}")


class RequestLog:
    """One worker's."""

    def __init__(self, readiness: Readiness) -> None:
        self._readiness = readiness
        prefix = secrets.token_hex(4).encode()
        self._request_ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    def record(
        self,
        route: Route | None,
        headers: Headers,
        caller: Caller | None,
        status: int,
        error: Exception | None,
        seconds: float,
    ) -> bytes:
        """Counts and logs a request, and returns its id."""
        request_id = headers.get(b"x-request-id")
        if not request_id or not _REQUEST_ID.fullmatch(request_id):
            request_id = next(self._request_ids)
        count_request(route.path if route else "other", status, seconds)
        if status == 429 or (route and route.quiet and not error):
            return request_id
        if isinstance(error, DatabaseUnavailable):
            self._readiness.note_failure()
        fields = {
            "request_id": request_id.decode(),
            # The pattern stands for the path, which may hold an id or a subject.
            "route": f"{route.method} {route.path}" if route else None,
            "status": status,
            "milliseconds": round(1000 * seconds, 1),
            "key": caller.name if caller else None,
        }
        if isinstance(error, DatabaseError):
            trace = error if status == 500 else None
            log.error("The request failed: %s", error, exc_info=trace, extra={"fields": fields})
        elif status == 500:
            log.error("The request failed", exc_info=error, extra={"fields": fields})
        else:
            log.info("Request", extra={"fields": fields})
        return request_id
