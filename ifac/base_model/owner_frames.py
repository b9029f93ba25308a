"""Hands an estimator in memory its rows in the columns, order, spelling and types of `fit`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ifac.base_model.wrappers import input_names, name_finder
from ifac.core.errors import IfacError
from ifac.core.values import Spellings
from ifac.data.encoding.column import Column
from ifac.data.encoding.schema import Schema
from ifac.data.encoding.series import (
    encode_series,
    factorize,
    locate,
    no_such_column,
    with_named_index,
)


@dataclass(frozen=True)
class _OwnLevels:
    """A category's levels, each as the commonest value that stood for it in `fit`."""

    column: Column
    values: pd.Series
    #: The position in `values` of each item, and of each spelling that was pooled.
    by_item: dict[float, int]
    pooled: Spellings[int]

    @classmethod
    def learn(cls, column: Column, series: pd.Series) -> Self:
        codes, distinct = factorize(series)
        found, first, counts = np.unique(codes, return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        by_item: dict[float, int] = {}
        pooled: dict[str, int] = {}
        for position, code in enumerate(found[order].tolist()):
            if (item := column.encode(distinct[code])) == column.other:
                pooled.setdefault(str(column.spelling(distinct[code])), position)
            else:
                by_item.setdefault(item, position)
        values = series.iloc[first[order]].reset_index(drop=True)
        return cls(column, values, by_item, Spellings(pooled))

    def respell(self, series: pd.Series) -> pd.Series:
        """The column in those values. One that `fit` never saw stays as it is."""
        codes, distinct = factorize(series)
        positions = np.array(list(map(self._position, distinct)))[codes]
        known = self.values.take(positions).set_axis(series.index)
        if (positions >= 0).all():
            return known
        mixed = known.astype(object).where(positions >= 0, series.to_numpy(object))
        if not isinstance(known.dtype, pd.CategoricalDtype):
            return mixed.where(mixed.notna(), np.nan).infer_objects()
        levels = pd.Index([*known.cat.categories, *mixed.dropna().unique()]).unique()
        return mixed.astype(pd.CategoricalDtype(levels, known.cat.ordered))

    def _position(self, value: object) -> int:
        item = self.column.encode(value)
        found = self.pooled.find(value) if item == self.column.other else self.by_item.get(item)
        return -1 if found is None else found


@dataclass(frozen=True)
class OwnerFrames:
    """Turns rows that IFAC accepts into the frame that the estimator expects."""

    #: The columns of `fit`, in order.
    dtypes: pd.Series
    levels: dict[Any, _OwnLevels]
    #: The numeric features that `fit` was given as numbers.
    numbers: dict[Any, Column]
    #: Whether `fit` was given a Polars frame.
    polars: bool

    @classmethod
    def learn(cls, frame: pd.DataFrame, schema: Schema, *, polars: bool) -> Self:
        """From the frame of `fit`, which has all the schema's columns but the score."""
        places = locate(list(frame.columns), schema.names[:-1]).values()
        columns = dict(zip(frame.columns[list(places)], schema.columns, strict=False))
        levels = {n: _OwnLevels.learn(c, frame[n]) for n, c in columns.items() if c.categorical}
        numbers = {n: c for n, c in columns.items() if n not in levels and _has_numbers(frame[n])}
        return cls(frame.dtypes, levels, numbers, polars)

    def inputs_of(self, estimator: Any) -> dict[Hashable, Hashable]:
        """Each column of `fit` that a fitted estimator reads, by its own name for it."""
        columns = list(self.dtypes.index)
        if (names := input_names(estimator)) is None:
            if (width := getattr(estimator, "n_features_in_", 0)) not in (0, len(columns)):
                raise IfacError(
                    f"the estimator was fitted on {width} unnamed columns, and X has "
                    f"{len(columns)}. Fit it on a DataFrame, or select its columns in a pipeline"
                )
            return dict(zip(columns, columns, strict=True))
        find = name_finder(list(map(str, columns)))
        if absent := [name for name in names if find(name) is None]:
            raise IfacError(f"for the estimator, X has {no_such_column(absent, columns)}")
        return {name: columns[find(name) or 0] for name in names}

    def __call__(self, frame: pd.DataFrame, inputs: dict[Hashable, Hashable] | None = None) -> Any:
        """The frame for an estimator with these `inputs_of`; by default, all columns of `fit`."""
        inputs = inputs or {name: name for name in self.dtypes.index}
        frame = with_named_index(frame)
        places = locate(list(frame.columns), map(str, inputs.values()))
        columns = {
            name: self._as_fitted(own, frame.iloc[:, places[str(own)]]).array
            for name, own in inputs.items()
        }
        result = pd.DataFrame(columns, frame.index, copy=False)
        if self.polars:
            import polars

            return polars.from_pandas(result)
        return result

    def _as_fitted(self, name: Hashable, series: pd.Series) -> pd.Series:
        if name in self.levels:
            return self.levels[name].respell(series)
        if name in self.numbers and not _has_numbers(series):
            return pd.Series(encode_series(self.numbers[name], series)[0])
        was_category = isinstance(self.dtypes[name], pd.CategoricalDtype)  # type: ignore[call-overload]
        return series.astype("category") if was_category else series


def _has_numbers(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf"
