"""Reads JSON Lines. Writers leave out a key whose value is null, so any row may lack any column."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import pandas as pd

from ifac.core.errors import IfacError
from ifac.data.encoding.series import no_such_column
from ifac.data.formats.header import MOST_READ, Wanted, refuse_width, rows_per_chunk
from ifac.data.formats.source import Source

_DECODER = msgspec.json.Decoder(dict[str, Any])
_Record = dict[str, Any]


def read_json_lines(source: Source, wanted: Wanted) -> Iterator[pd.DataFrame]:
    """The wanted keys of each line's object. An optional one is a column from its first use on."""
    name_of = lru_cache(4 * MOST_READ)(wanted.spellings.find)
    names = _keys(source, wanted) if wanted.others else _required(source, wanted, name_of)
    records = _records(source)
    if not wanted.others:
        records = ((at, _named(at, record, name_of)) for at, record in records)
    first = True
    while (chunk := dict(islice(records, rows_per_chunk(len(names)) // 4 + 1))) or first:
        late = [name for name in wanted.optional if name not in names]
        names += [name for name in late if any(name in record for record in chunk.values())]
        cells = {name: [record.get(name) for record in chunk.values()] for name in names}
        yield pd.DataFrame(cells, list(chunk), dtype=object)
        first = False


def _records(source: Source) -> Iterator[tuple[int, _Record]]:
    for number, line in source.lines():
        try:
            if line.strip():
                yield number, _DECODER.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise IfacError(f"row {number} is not a JSON object: {error}") from None


def _named(number: int, record: _Record, name_of: Callable[[str], str | None]) -> _Record:
    """The record's wanted values, under the wanted names. The exact spelling of a key wins."""
    named = {}
    for key, value in record.items():
        name = name_of(key)
        if name is None or (name != key and name in record):
            continue
        if name in named:
            raise IfacError(f"row {number} has the key {name!r} twice: rename or drop one")
        named[name] = value
    return named


def _required(source: Source, wanted: Wanted, name_of: Callable[[str], str | None]) -> list[str]:
    """The required names, once each has been seen. Usually the first line has them all."""
    absent: set[str | None] = set(wanted.names)
    first: _Record = {}
    for _, record in _records(source):
        first = first or record
        absent -= set(map(name_of, record))
        if not absent:
            return list(wanted.names)
    raise no_such_column([name for name in wanted.names if name in absent], list(first))


def _keys(source: Source, wanted: Wanted) -> list[str]:
    keys: _Record = {}
    for _, record in _records(source):
        keys |= record
        refuse_width(len(keys), MOST_READ)
    return wanted.choose(list(keys))[0]
