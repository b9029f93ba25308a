"""Refuses a list of too many entries before it is built, which takes thirty times its bytes."""

from functools import cache
from typing import Any

import msgspec

from ifac_service.domain.errors import TooLarge

MAX_ROWS = 10_000


def refuse_long_list(body: bytes, field: str) -> None:
    """Raises `TooLarge` if the JSON object's `field` has over `MAX_ROWS` entries."""
    if body.count(b",") < MAX_ROWS:
        return
    try:
        entries = getattr(_first_entries(field).decode(body), field)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        # Decoding the body for its handler stops at the same place, and names it.
        return
    if msgspec.structs.astuple(entries)[-1]:
        raise TooLarge(f"A request takes at most {MAX_ROWS:,} {field}.", field)


@cache
def _first_entries(field: str) -> msgspec.json.Decoder[Any]:
    """msgspec checks a list's length only at its end, but skips what an array-like struct lacks."""
    places = [(f"at_{at}", msgspec.Raw, msgspec.Raw()) for at in range(MAX_ROWS + 1)]
    entries = msgspec.defstruct("Entries", places, array_like=True)
    return msgspec.json.Decoder(msgspec.defstruct("Body", [(field, entries)]))
