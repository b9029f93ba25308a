"""Reads a request's body and fields: within the route's limits, and with exact types."""

import asyncio
import re
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from litestar import Request
from litestar.types import Receive, Scope

from ifac_service.api.long_lists import refuse_long_list
from ifac_service.api.routing import SMALL_BODY
from ifac_service.auth.access import Headers
from ifac_service.domain.errors import (
    InvalidInput,
    MalformedRequest,
    TooLarge,
    TooSlow,
    UnsupportedMediaType,
)
from ifac_service.domain.field_types import MAX_TEXT_LENGTH

#: The seconds in which a JSON body or a form, or the next part of an upload, must arrive.
BODY_TIMEOUT = 30
_UTF8_BOM = b"\xef\xbb\xbf"
#: In one of msgspec's messages: the field that is missing or unknown, and the place.
_FIELD_AND_PLACE = re.compile(r"(?s).*?(?: field `(.*?)`)?(?: - at `(?:key` in `)?\$\.?([^`]*)`)?")


class StrictRequest(Request[Any, Any, Any]):
    """What Litestar binds `data` from.

    By itself, it would wait for a body for ever, and take `"1"` for a number in JSON.
    """

    _json_body: bytes | None = None

    async def body(self) -> bytes:
        """The body, which must be JSON."""
        if self._json_body is None:
            headers = dict(self.scope["headers"])
            self._json_body = await read_json(headers, self.receive, self._body_limit)
        return self._json_body

    async def json(self) -> Any:
        """The body, as the type of the handler's `data`."""
        body, kind = await self.body(), self._type_of("data")
        if self._body_limit > SMALL_BODY:
            refuse_long_list(body, kind.__struct_fields__[0])
        return decode_json(body, kind)

    def params(self) -> Any:
        """The query, as the type of the handler's `params`. An unknown field can be refused."""
        return convert_fields(parse_fields(self.scope["query_string"]), self._type_of("params"))

    async def stream(self) -> AsyncGenerator[bytes]:
        """The body as it arrives, for as long as it keeps arriving."""
        _refuse_over(self._body_limit, self.content_length or 0)
        size, more = 0, True
        while more:
            part, more = await _next_part(self.receive, _deadline())
            size += len(part)
            _refuse_over(self._body_limit, size)
            yield part

    def _type_of(self, parameter: str) -> Any:
        return self.route_handler.parsed_fn_signature.parameters[parameter].annotation

    @property
    def _body_limit(self) -> int:
        limit: int = self.route_handler.opt["route"].body_limit
        return limit


def media_type(headers: Headers, *allowed: str) -> str:
    """The body's media type, which must be one of these."""
    found = headers.get(b"content-type", b"").decode("latin-1").partition(";")[0].strip().lower()
    if found not in allowed:
        raise UnsupportedMediaType(f"Content-Type must be {' or '.join(allowed)}.", "Content-Type")
    return found


def require_json(headers: Headers) -> None:
    """Refuses a body of any other media type."""
    if headers.get(b"content-type") != b"application/json":
        media_type(headers, "application/json")


def idempotency_key_in(headers: Headers) -> str | None:
    """The header that makes a request safe to send again."""
    if not (key := headers.get(b"idempotency-key")):
        return None
    if len(key) > MAX_TEXT_LENGTH:
        detail = f"Idempotency-Key is over {MAX_TEXT_LENGTH} characters."
        raise InvalidInput(detail, "Idempotency-Key")
    return key.decode("latin-1")


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    """The whole body. One that is declared to be over the limit is refused unread."""
    _refuse_over(limit, int(headers.get(b"content-length", 0)))
    body, more, deadline = bytearray(), True, _deadline()
    while more:
        part, more = await _next_part(receive, deadline)
        body += part
        _refuse_over(limit, len(body))
    return bytes(body)


async def read_json(headers: Headers, receive: Receive, limit: int) -> bytes:
    """The bytes of a JSON body."""
    require_json(headers)
    if body := (await read_body(headers, receive, limit)).removeprefix(_UTF8_BOM):
        return body
    raise MalformedRequest("The body is empty. It must be UTF-8 JSON.")


async def read_form(scope: Scope, receive: Receive) -> dict[str, str]:
    """A form's fields, which `sent_form` then also gives."""
    headers = dict(scope["headers"])
    media_type(headers, "application/x-www-form-urlencoded")
    fields = scope["state"]["form"] = parse_fields(await read_body(headers, receive, SMALL_BODY))
    return fields


def sent_form(scope: Scope) -> dict[str, str]:
    """The fields of the request's form, if it has been read."""
    return dict(scope["state"].get("form", {}))


def decode_json[T](data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """JSON as a type, or an error that names the field at fault."""
    try:
        decoded: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise invalid_input(str(error)) from None
    except RecursionError:
        raise MalformedRequest("The JSON is nested too deeply.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        hint = "The body must be UTF-8 JSON, which has no NaN or Infinity; null means missing."
        raise MalformedRequest(f"{error}. {hint}") from None
    return decoded


def parse_fields(encoded: bytes) -> dict[str, str]:
    """A query's or a form's fields. An empty one counts as absent."""
    try:
        return dict(parse_qsl(encoded.decode(), errors="strict", max_num_fields=100))
    except ValueError:
        raise MalformedRequest("The fields must be URL-encoded UTF-8, and at most 100.") from None


def convert_fields[T](fields: dict[str, Any], kind: type[T]) -> T:
    """Fields of text as a type, or an error that names the field at fault."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise invalid_input(str(error)) from None


def invalid_input(message: str) -> InvalidInput:
    """One of msgspec's messages as an error, with the field that it is about."""
    found = _FIELD_AND_PLACE.fullmatch(message)
    name, place = found.groups() if found else (None, None)
    field = ".".join(part for part in (place, name) if part)
    return InvalidInput(f"{message[:500]}.", field[:200] or None)


_decoder = cache(msgspec.json.Decoder)


def _deadline() -> float:
    return asyncio.get_running_loop().time() + BODY_TIMEOUT


async def _next_part(receive: Receive, deadline: float) -> tuple[bytes, bool]:
    """Some of the body, and whether more is to come."""
    try:
        async with asyncio.timeout_at(deadline):
            message = await receive()
    except TimeoutError:
        raise TooSlow(f"The body did not arrive within {BODY_TIMEOUT} s.") from None
    if message["type"] != "http.request":
        raise MalformedRequest("The connection closed before the body was complete.")
    return message.get("body", b""), message.get("more_body", False)


def _refuse_over(limit: int, size: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is over this route's limit of {limit:,} bytes.")
