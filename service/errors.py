"""The one family of errors that reaches callers, as RFC 9457 problem documents."""

from http import HTTPStatus

from msgspec import Struct


class ProblemDocument(Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    #: The part of the request that is at fault, such as `features.age`.
    field: str | None = None


class Problem(Exception):
    """Its detail may quote the request, so it goes to the caller and never into a log."""

    def __init__(self, status: int, detail: str, field: str | None = None, **headers: str) -> None:
        super().__init__(status)
        self.status = status
        self.detail = detail
        self.field = field
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    @property
    def document(self) -> ProblemDocument:
        title = HTTPStatus(self.status).phrase
        return ProblemDocument("about:blank", title, self.status, self.detail, self.field)
