"""Tells each person's groups, from their own values or from a file of demographics.

No fitted schema is needed, since an audit must also count the values that no model has seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ifac.core.arrays import Array, Arrays
from ifac.core.errors import IfacError, listed
from ifac.core.spec import Spec
from ifac.core.values import text
from ifac.data.demographics import KEYS, ROUNDING, Demographics, Probable
from ifac.data.encoding.column import Column
from ifac.data.encoding.learning import learn_column
from ifac.data.encoding.series import encode_series

#: Callers can send any text. A column's values beyond these many count as undisclosed.
MOST_VALUES = 250
#: The value that takes what a person's probabilities lack to 1.
REST = "(any other)"
#: The keys of decisions, by their names in `demographics.KEYS`.
Keys = Mapping[str, Sequence[str | None]]


@dataclass(frozen=True)
class Membership(Arrays):
    """People's sensitive values."""

    #: By known column, the position of the person's value, or -1 if it is undisclosed.
    items: Array
    #: The probabilities of each probable column, side by side; zeros if there are none.
    chances: Array


class Grouper:
    """Learns the sensitive values as they come. A value keeps its position."""

    def __init__(
        self, spec: Spec, columns: Sequence[Column] = (), demographics: Demographics | None = None
    ) -> None:
        """`columns` are a fitted model's, whose spellings then name the values."""
        self.spec, self.demographics = spec, demographics
        self._columns = {column.name: column for column in columns}
        probable = demographics.probable if demographics else {}
        #: The sensitive columns whose values are known, and those of which there are probabilities.
        self.known = [name for name in spec.sensitive if name not in probable]
        self.probable = {name: self._values(name, each) for name, each in probable.items()}
        self.people = self.matched = 0

    def values(self, name: str) -> list[str]:
        """A column's values so far."""
        if name in self.probable:
            return self.probable[name]
        return list(self._columns[name].levels) if name in self._columns else []

    def reference(self, name: str) -> int | None:
        """The position of a column's reference value, if anybody has it."""
        column = self._columns.get(name)
        if column is None or name in self.probable:
            column = Column(name, "nominal", tuple(self.values(name)))
        item = column.item_named(self.spec.reference[name])
        return None if item == column.missing else item

    def chances_of(self, name: str, membership: Membership) -> Array:
        """The probabilities of one probable column's values."""
        ends = np.cumsum([len(values) for values in self.probable.values()])
        return np.split(membership.chances, ends, axis=1)[list(self.probable).index(name)]

    def __call__(self, frame: pd.DataFrame, keys: Keys) -> Membership:
        """The file's entry counts. Whoever it lacks keeps the values that they stated."""
        file = self.demographics
        found = file.find(keys, len(frame)) if file else np.full(len(frame), -1)
        self.people, self.matched = self.people + len(frame), self.matched + int((found >= 0).sum())
        items = np.full((len(frame), len(self.known)), -1, np.int32)
        for at, name in enumerate(self.known):
            if name in frame:
                items[:, at] = self._items(frame[name])
            if file and (stated := file.stated.get(name)):
                codes = np.where(found >= 0, stated.codes[found], -1)
                theirs = self._items(pd.Series(stated.values, name=name, dtype=object))
                items[:, at] = np.where(codes >= 0, np.r_[theirs, -1][codes], items[:, at])
        chances = [np.empty((len(frame), 0))]
        if file:
            chances += [self._chances(n, each, found, frame) for n, each in file.probable.items()]
        return Membership(items, np.hstack(chances))

    def refuse_no_match(self) -> None:
        """Raises `IfacError` if there is a file of demographics, and nobody so far was in it."""
        if (file := self.demographics) and not self.matched:
            raise IfacError(
                f"no {file.key} in {file.name} is that of any of the {self.people:,} people. It is "
                f"held against their {listed(KEYS[file.key])}, where a row_id is the `id_column`"
            )

    def _values(self, name: str, probable: Probable) -> list[str]:
        column = self._columns.get(name, Column(name, "nominal", ()))
        items = map(column.spellings.find, probable.values)
        values = [
            v if at is None else column.levels[at]
            for v, at in zip(probable.values, items, strict=True)
        ]
        return [*values, REST] if (probable.chances.sum(axis=1) < 1 - ROUNDING).any() else values

    def _chances(self, name: str, probable: Probable, found: Array, frame: pd.DataFrame) -> Array:
        values = self.probable[name]
        chances = np.where(found[:, None] >= 0, probable.chances[found], np.nan).astype(float)
        if len(values) > len(probable.values):
            chances = np.c_[chances, (1 - chances.sum(axis=1)).clip(min=0)]
        chances = np.nan_to_num(chances / chances.sum(axis=1, keepdims=True))
        if name in frame and (lacking := ~chances.any(axis=1)).any():
            own = encode_series(Column(name, "nominal", tuple(values)), frame[name][lacking])[0]
            chances[lacking] = own[:, None] == np.arange(len(values))
        return np.asarray(chances)

    def _items(self, series: pd.Series) -> Array:
        name = str(series.name)
        if name not in self._columns:
            self._columns[name] = learn_column(series, self.spec, [])
        column = self._columns[name]
        values, errors = encode_series(column, series)
        if not column.categorical:
            values = np.searchsorted([*column.edges, np.inf], values).astype(float)
        elif (new := values == column.other).any() and len(column.levels) < MOST_VALUES:
            nominal = self.spec.model_copy(update={"features": {}})
            levels = column.levels + learn_column(series[new], nominal, []).levels
            column = self._columns[name] = replace(column, levels=levels[:MOST_VALUES])
            values, errors = encode_series(column, series)
        values[list(errors)] = column.missing
        return np.where(values < column.missing, values, -1).astype(np.int32)


def keys_in(frame: pd.DataFrame, spec: Spec) -> Keys:
    """The keys of a file's rows, from those of `key_columns` that it has."""
    names = {"decision_id": "decision_id", "subject": "subject", "row_id": spec.id_column or "id"}
    return {
        key: [text(cell) for cell in frame[name].to_numpy(object, na_value=None)]  # type: ignore[call-overload]
        for key, name in names.items()
        if name in frame
    }


def key_columns(spec: Spec) -> list[str]:
    """The columns by which a file's rows can be joined to demographics."""
    names = dict.fromkeys(["decision_id", "subject", spec.id_column or "id"])
    return [name for name in names if name not in spec.fit_columns]
