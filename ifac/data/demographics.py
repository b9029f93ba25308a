"""Reads a file of people's sensitive values, or of their probabilities, to join to decisions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.numbers import DecimalMark
from ifac.core.spec import Spec
from ifac.core.values import text
from ifac.data.encoding.column import Column
from ifac.data.encoding.series import encode_series, factorize, locate, raise_first_error
from ifac.data.reading import naming, read_chunks

#: By the name of the file's key, the keys of a decision that it is held against, in order.
KEYS = {
    "decision_id": ("decision_id",),
    "subject": ("subject", "row_id"),
    "id": ("row_id", "decision_id", "subject"),
}
#: A person's probabilities may add up to this much more than 1, for rounding.
ROUNDING = 0.03
MOST_VALUES = 1000


@dataclass(frozen=True)
class Stated:
    """One sensitive column as values: each person's position in `values`, or -1."""

    values: list[str]
    codes: Array


@dataclass(frozen=True)
class Probable:
    """One sensitive column as probabilities, with a column of `chances` for each of `values`."""

    values: list[str]
    #: What a row lacks to 1 is the chance of any other value. It is NaN if there are none.
    chances: Array


@dataclass(frozen=True)
class Demographics:
    """People's groups, by the hash of their key."""

    name: str
    #: One of `KEYS`.
    key: str
    #: In rising order, with each one's row in the arrays of the columns.
    hashes: Array
    rows: Array
    stated: dict[str, Stated]
    probable: dict[str, Probable]

    @property
    def columns(self) -> list[str]:
        """The sensitive columns that it has, in either form."""
        return [*self.stated, *self.probable]

    def find(self, keys: Mapping[str, Sequence[str | None]], count: int) -> Array:
        """The row of each of `count` decisions, whose `keys` are named as in `KEYS`; or -1."""
        found = np.full(count, -1)
        for name in (name for name in reversed(KEYS[self.key]) if name in keys):
            hashes = _hashed(keys[name])
            at = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
            found = np.where(self.hashes[at] == hashes, self.rows[at], found)
        return found


def read_demographics(path: Path, spec: Spec, decimal: DecimalMark | None = None) -> Demographics:
    """The file, for the spec's sensitive columns. Raises `IfacError` for a mistake in it."""
    key_names = [*KEYS, *([spec.id_column] if spec.id_column not in (None, *KEYS) else [])]
    frames = read_chunks(path, [], [*map(str, key_names)], others=True, decimal=decimal)
    first = next(frames)
    with naming(path):
        layout = _Layout.of(first, spec, list(map(str, key_names)))
    values: dict[str, dict[str, int]] = {name: {} for name in layout.stated}
    parts = []
    for frame in chain([first], frames):
        with naming(path):
            parts.append(_read(frame, layout, spec, values))
    hashes, numbers, *columns = (np.concatenate(each) for each in zip(*parts, strict=True))
    del parts
    if not len(hashes):
        raise IfacError(f"{path}: no row has a value in {layout.key_name!r}")
    order = np.argsort(hashes, kind="stable")
    _refuse_contradictions(path, hashes[order], order, numbers, columns)
    arrays = dict(zip([*layout.stated, *layout.probable], columns, strict=True))
    return Demographics(
        path.name,
        layout.key_name if layout.key_name in KEYS else "id",
        hashes[order],
        order,
        {name: Stated(list(values[name]), arrays[name]) for name in layout.stated},
        {name: Probable(list(places), arrays[name]) for name, places in layout.probable.items()},
    )


@dataclass(frozen=True)
class _Layout:
    """Where the key stands in the header, and each sensitive column's values or probabilities."""

    key_name: str
    key: int
    stated: dict[str, int]
    probable: dict[str, dict[str, int]]

    @classmethod
    def of(cls, frame: pd.DataFrame, spec: Spec, key_names: list[str]) -> _Layout:
        header = list(map(str, frame.columns))
        keys = locate(header, [], key_names)
        if not keys:
            raise IfacError(f"it needs one of the columns {listed(key_names)}")
        stated = locate(header, [], spec.sensitive)
        taken = {*keys.values(), *stated.values()}
        free = {at: header[at] for at in range(len(header)) if at not in taken}
        shares = {at: name for at, name in free.items() if _holds_numbers(frame.iloc[:, at])}
        probable = {
            name: places
            for name in spec.sensitive
            if name not in stated and (places := _like_reference(shares, spec.reference[name]))
        }
        if not stated and not probable:
            name, value = next(iter(spec.reference.items()))
            raise IfacError(
                f"it needs a column such as {name!r} or, for each of its values, a column of "
                f"probabilities such as '{name}_{value}'. It has {listed(header)}"
            )
        return cls(*next(iter(keys.items())), stated, probable)


def _like_reference(header: Mapping[int, str], reference: object) -> dict[str, int]:
    """By value, the columns that are named as the reference value's is: `p_white`, `p_black`."""
    words = re.findall(r"[^\W_]+", text(reference) or "")
    value = re.compile(rf"(.*[\W_]|){'[^a-z0-9]*'.join(words)}([\W_].*|)", re.I)
    matches = [found for name in header.values() if (found := value.fullmatch(name.strip()))]
    if not words or not matches:
        return {}
    shortest = min(matches, key=lambda found: len(found[0]))
    alike = re.compile(f"{re.escape(shortest[1])}(.+){re.escape(shortest[2])}", re.I)
    named = {at: alike.fullmatch(name.strip()) for at, name in header.items()}
    return {
        str(text(reference)) if found[0] == shortest[0] else found[1]: at
        for at, found in named.items()
        if found
    }


def _holds_numbers(series: pd.Series) -> bool:
    """Whether most of its cells are numbers up to 100: not names, postcodes or years."""
    values, errors = encode_series(Column("", "numeric", ()), series.head(1000))
    return 2 * (len(errors) + int((values > 100).sum())) < max(len(values), 1)


def _read(
    frame: pd.DataFrame, layout: _Layout, spec: Spec, values: dict[str, dict[str, int]]
) -> list[Array]:
    """The keys' hashes, the rows' numbers, and then an array for each sensitive column."""
    codes, keys = factorize(frame.iloc[:, layout.key])
    spelled = np.array([text(key) for key in keys], object)[codes]
    frame, spelled = frame[pd.notna(spelled)], spelled[pd.notna(spelled)]
    columns = [_hashed(spelled.tolist()), frame.index.to_numpy(np.int32)]
    for name, at in layout.stated.items():
        codes, cells = factorize(frame.iloc[:, at])
        known, column = values[name], Column(name, "nominal", (), spec.missing)
        places = [
            known.setdefault(s, len(known)) if (s := column.spelling(c)) else -1 for c in cells
        ]
        if len(known) > MOST_VALUES:
            raise IfacError(f"{name!r} has over {MOST_VALUES:,} different values")
        columns.append(np.array(places, np.int16)[codes])
    return columns + [_chances(frame, places, spec) for places in layout.probable.values()]


def _chances(frame: pd.DataFrame, places: Mapping[str, int], spec: Spec) -> Array:
    names = [str(frame.columns[at]) for at in places.values()]
    chances = np.empty((len(frame), len(names)), np.float32)
    for number, (name, at) in enumerate(zip(names, places.values(), strict=True)):
        column = Column(name, "numeric", (), spec.missing)
        chances[:, number], errors = encode_series(column, frame.iloc[:, at])
        raise_first_error(errors, frame.index)
    total = np.nansum(chances, axis=1)
    if (wrong := (total > 1 + ROUNDING) | (chances < 0).any(axis=1)).any():
        raise IfacError(
            f"row {frame.index[wrong][0]}: {listed(names)} must be probabilities from 0 to 1 that "
            f"add up to no more than 1, but add up to {total[wrong][0]:.3g}. Divide percentages by "
            "100; and give the columns of one sensitive column, and no others, one prefix"
        )
    # An empty cell among others is a zero that was left out. A row of nothing else says nothing.
    return np.where(total[:, None] > 0, np.nan_to_num(chances), np.nan)


def _refuse_contradictions(
    path: Path, hashes: Array, order: Array, numbers: Array, columns: Sequence[Array]
) -> None:
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1])
    first, second = order[repeats], order[repeats + 1]
    for column in columns:
        same = np.isclose(column[first], column[second], equal_nan=True)
        if len(differing := np.flatnonzero(~same.reshape(len(same), column[0].size).all(axis=1))):
            rows = numbers[first[differing[0]]], numbers[second[differing[0]]]
            raise IfacError(f"{path}: rows {rows[0]} and {rows[1]} differ, and have the same key")


def _hashed(keys: Sequence[str | None]) -> Array:
    """No key in the file is empty, so an absent one matches none."""
    cells = np.array([key or "" for key in keys], object)
    return pd.util.hash_array(cells, categorize=False)
