"""Reads what `ifac export` wrote as if it were a plain table of the same people."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from ifac.core.errors import IfacError
from ifac.core.numbers import DecimalMark
from ifac.core.values import Spellings
from ifac.data.encoding.series import no_such_column
from ifac.data.reading import naming, read_chunks

#: A file with these columns is an export.
_MARKS = ("features", "outcome", "final_decision", "caller")


def read_people(
    path: Path,
    names: Sequence[str],
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, str],
    decimal: DecimalMark | None = None,
) -> Iterator[pd.DataFrame]:
    """Like `read_chunks`, for a plain table or an export.

    In an export, a name is looked for among the features, then in the metadata, then among the
    export's own columns. `aliases` gives the own column that a name stands for, as `outcome` does
    for the target.
    """
    plain = read_chunks(path, names, optional, decimal=decimal)
    try:
        return chain([next(plain)], plain)
    except IfacError as error:
        wanted = [*names, *optional]
        own = {"metadata", *(aliases.get(name, name) for name in wanted)} - set(_MARKS)
        exported = read_chunks(path, _MARKS, sorted(own))
        try:
            first = next(exported)
        except IfacError:
            raise error from None
    return _unpacked(path, chain([first], exported), names, optional, aliases)


def read_all_people(
    path: Path,
    names: Sequence[str],
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, str],
    decimal: DecimalMark | None = None,
) -> pd.DataFrame:
    """What `read_people` gives, as one frame."""
    chunks = list(read_people(path, names, optional, aliases=aliases, decimal=decimal))
    return pd.concat(chunks) if len(chunks) > 1 else chunks[0]


def _pick(objects: Sequence[Mapping[str, Any]], name: str) -> list[Any] | None:
    """Each object's value for a name, in any spelling; None if no object has it."""
    key = Spellings({key: key for key in set().union(*objects)}).find(name)
    return None if key is None else [each.get(key) for each in objects]


def _unpacked(
    path: Path,
    frames: Iterator[pd.DataFrame],
    names: Sequence[str],
    optional: Sequence[str],
    aliases: Mapping[str, str],
) -> Iterator[pd.DataFrame]:
    absent, known = set(names), set[str]()
    with naming(path):
        for frame in frames:
            nested = (_objects(frame[name]) for name in ("metadata", "features") if name in frame)
            objects = [dict(chain(*map(dict.items, each))) for each in zip(*nested, strict=True)]
            known |= set().union(*objects)
            columns: dict[str, Any] = dict.fromkeys(names)
            for name in (*names, *optional):
                cells = None if name in aliases else _pick(objects, name)
                if cells is None and aliases.get(name, name) in frame:
                    cells = frame[aliases.get(name, name)].to_numpy(object, na_value=None).tolist()  # type: ignore[call-overload]
                if cells is not None:
                    columns[name] = cells
                    absent.discard(name)
            yield pd.DataFrame(columns, frame.index, dtype=object)
        if absent and known:
            raise no_such_column([name for name in names if name in absent], sorted(known))


def _objects(cells: pd.Series) -> list[dict[str, Any]]:
    """JSON Lines holds them as they are, and the other formats as text."""
    found = []
    for row, cell in zip(cells.index, cells.fillna("").tolist(), strict=True):
        try:
            value = msgspec.json.decode(cell or "null") if isinstance(cell, str) else cell
            found.append(msgspec.convert(value, dict[str, Any] | None) or {})
        except msgspec.DecodeError:
            raise IfacError(f"row {row}, column {cells.name!r}: not a JSON object") from None
    return found
