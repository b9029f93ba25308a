"""One request as a handler sees it, and the reading of its body and query."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from starlette.types import Receive, Scope

from service.errors import Problem
from service.keys import Key
from service.worker import Worker

T = TypeVar("T")
#: The seconds in which a JSON body, or the next part of an upload, must arrive.
PATIENCE = 30
_FIELD = re.compile(r"(?s)(.*?)(?: field `(.*?)`)?(?: - at `(?:key` in `)?\$\.?([^`]*)`)?")


class Call:
    __slots__ = ("headers", "key", "receive", "scope", "worker")
    #: Set once the gate has let the call in; a route that needs no key has none.
    key: Key

    def __init__(self, worker: Worker, scope: Scope, receive: Receive) -> None:
        self.worker = worker
        self.scope = scope
        self.receive = receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def media_type(self, *allowed: str) -> str:
        found = self.header(b"content-type").partition(";")[0].strip().lower()
        if found not in allowed:
            raise Problem(415, f"Content-Type must be {' or '.join(allowed)}.", "Content-Type")
        return found

    async def body(self, limit: int) -> bytes:
        parts: list[bytes] = []
        size, more = self._declared(limit), True
        deadline = asyncio.get_running_loop().time() + PATIENCE
        while more:
            part, more = await self._next(deadline)
            parts.append(part)
            if not size and sum(map(len, parts)) > limit:
                raise _too_large(limit)
            if len(parts) > 64:
                parts = [b"".join(parts)]
        return b"".join(parts)

    async def stream(self, limit: int) -> AsyncIterator[bytes]:
        self._declared(limit)
        size, more = 0, True
        while more:
            part, more = await self._next(asyncio.get_running_loop().time() + PATIENCE)
            if (size := size + len(part)) > limit:
                raise _too_large(limit)
            yield part

    def _declared(self, limit: int) -> int:
        size = int(self.headers.get(b"content-length", 0))
        if size > limit:
            raise _too_large(limit)
        return size

    async def _next(self, deadline: float) -> tuple[bytes, bool]:
        try:
            async with asyncio.timeout_at(deadline):
                message = await self.receive()
        except TimeoutError:
            raise Problem(408, f"The body did not arrive within {PATIENCE} s.") from None
        if message["type"] != "http.request":
            raise Problem(400, "The connection closed before the body was complete.")
        return message["body"], message["more_body"]


def from_json(data: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise _invalid(error) from None
    except RecursionError:
        raise Problem(400, "The JSON is nested too deeply.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        hint = "The body must be UTF-8 JSON, which has no NaN or Infinity; null means missing."
        raise Problem(400, f"{error}. {hint}") from None


def from_fields(fields: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(error) from None


def fields_of(encoded: bytes) -> dict[str, str]:
    """A query's or a form's fields. An empty one counts as absent."""
    try:
        return dict(parse_qsl(encoded.decode(), errors="strict", max_num_fields=100))
    except ValueError:
        raise Problem(400, "The fields must be URL-encoded UTF-8, and at most 100.") from None


def _invalid(error: msgspec.ValidationError) -> Problem:
    parts = _FIELD.fullmatch(str(error))
    field = ".".join(filter(None, (parts[3], parts[2]))) if parts else ""
    return Problem(422, f"{str(error)[:500]}.", field[:200] or None)


def _too_large(limit: int) -> Problem:
    return Problem(413, f"The body is over this route's limit of {limit:,} bytes.")
