"""The one place where errors become HTTP: a status, and an RFC 9457 problem document."""

import re
from http import HTTPStatus
from typing import Any

from litestar import Request, Response
from litestar.exceptions import (
    HTTPException,
    MethodNotAllowedException,
    NotFoundException,
    PermissionDeniedException,
    ValidationException,
)
from msgspec import Struct

from ifac_service.api.requests import invalid_input
from ifac_service.domain import errors

PROBLEM_JSON = "application/problem+json"
_STATUSES: dict[type[errors.RequestError], int] = {
    errors.MalformedRequest: 400,
    errors.NotAuthenticated: 401,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.TooSlow: 408,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedMediaType: 415,
    errors.InvalidInput: 422,
    errors.Overloaded: 429,
    errors.ProviderUnavailable: 502,
    errors.NoRoomForUpload: 507,
}
_HEADERS: dict[type[Exception], dict[str, str]] = {
    errors.NotAuthenticated: {"www-authenticate": "Bearer"},
    errors.Overloaded: {"retry-after": "1"},
    errors.DatabaseUnavailable: {"retry-after": "1"},
}
#: Litestar's messages about a form start a field's place with `data`, the handler's parameter.
_DATA = re.compile(r" - at `\$\.data`$|(?<= - at `\$)\.data(?=\.)")


class ProblemDocument(Struct, omit_defaults=True):
    """An error, as RFC 9457 describes it."""

    type: str
    title: str
    status: int
    detail: str
    #: The part of the request that is at fault, such as `features.age`.
    field: str | None = None


class InferenceError(Struct):
    """An error, as the Open Inference Protocol describes it."""

    error: str


def is_inference_path(path: str) -> bool:
    """Whether the path is one of the Open Inference Protocol's."""
    return path == "/v2" or path.startswith("/v2/")


def as_problem(error: Exception) -> ProblemDocument:
    """What the caller is told. Any error that has no name here is a 500, and tells nothing."""
    if isinstance(error, ValidationException) and error.__cause__:
        error = invalid_input(_DATA.sub("", str(error.__cause__)))
    match error:
        case errors.RequestError():
            return _problem(_STATUSES[type(error)], error.detail, error.field)
        case errors.DatabaseUnavailable():
            detail = "The decision log cannot be reached or written. Try again shortly."
            return _problem(503, detail)
        case NotFoundException():
            return _problem(404, "There is no such route. /openapi.json lists them.")
        case MethodNotAllowedException():
            return _problem(405, f"This route takes {headers_for(error)['allow']}.")
        case PermissionDeniedException():
            # Only Litestar's check of a form's token raises this.
            return _problem(403, "This form is out of date. Load the page again.", "token")
        case HTTPException() if error.status_code < 500:
            return _problem(error.status_code, f"{error.detail}.")
        case _:
            return _problem(500, "This is a fault of IFAC's.")


def headers_for(error: Exception) -> dict[str, str]:
    """The headers that go with the error's status."""
    if isinstance(error, MethodNotAllowedException):
        methods = (error.headers or {})["allow"].split(", ")
        return {"allow": ", ".join(method for method in sorted(methods) if method != "OPTIONS")}
    return next((headers for kind, headers in _HEADERS.items() if isinstance(error, kind)), {})


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    """The API's exception handler."""
    problem = as_problem(error)
    if is_inference_path(request.scope["path"]):
        # The protocol has its own document, and answers any bad input with 400.
        status = 400 if problem.status == 422 else problem.status
        return Response(
            InferenceError(problem.detail), status_code=status, headers=headers_for(error)
        )
    return Response(
        problem,
        status_code=problem.status,
        headers=headers_for(error),
        media_type=PROBLEM_JSON,
    )


def _problem(status: int, detail: str, field: str | None = None) -> ProblemDocument:
    return ProblemDocument("about:blank", HTTPStatus(status).phrase, status, detail, field)
