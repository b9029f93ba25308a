"""Tabulates a pipeline's encoders, so that only numbers reach the graph.

Each is asked once what it makes of every level, of a missing value and of an unknown one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from ifac.base_model.convert.alignment import Aligner, LevelMarks, cell
from ifac.base_model.input_mapping import Cell, Coded
from ifac.core.arrays import Array, blocks

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


@dataclass(frozen=True)
class Vocabulary:
    """What a model is handed for each code of `Coded`: a level, missing, or an unknown value."""

    levels: list[Any]
    missing: Any

    @classmethod
    def of(
        cls, at: int, categories: Sequence[Any], aligner: Aligner, missing: Any = np.nan
    ) -> Self:
        """For a model's categories of a column. One of them may stand for `missing`."""
        levels, blanks = aligner.levels(at, categories)
        return cls(levels, blanks[0] if blanks else missing)

    def union(self, other: Self) -> Self:
        """With the levels that only the other has, as when each fold of a model saw its own."""
        return replace(self, levels=list(dict.fromkeys([*self.levels, *other.levels])))

    def series(self, codes: Any) -> pd.Series:
        """The value for each code, as a column that an encoder accepts."""
        words = any(isinstance(level, str) for level in self.levels)
        # A value of the levels' own type that no real column holds.
        values = [*self.levels, self.missing, "\0" if words else -(2**31)]
        series = pd.Series([values[code] for code in codes], dtype=object)
        return series if words else series.infer_objects()

    def categorical(self, codes: Array) -> pd.Categorical:
        """The same as pandas' categories, in which an unknown value is missing."""
        known = self.levels if pd.isna(self.missing) else [*self.levels, self.missing]
        return pd.Categorical.from_codes(np.where(codes < len(known), codes, -1), pd.Index(known))


def count_encoding_steps(steps: Sequence[Any]) -> int:
    """How many of the first steps are imputers and then an encoder; 0 if no encoder follows."""
    for count, step in enumerate(steps, 1):
        if not isinstance(step, SimpleImputer):
            return count if isinstance(step, ENCODERS) else 0
    return 0


def apply_steps(steps: Sequence[Any], table: Any) -> Any:
    """What the fitted steps make of the table."""
    for step in steps:
        table = step.transform(table)
    return table


def tabulate(
    steps: list[Any], names: list[str], aligner: Aligner
) -> tuple[list[Cell], list[tuple[Coded, Vocabulary]]]:
    """The result for each column's first level, and how each other value changes it."""
    columns = [aligner.column(name) for name in names]
    vocabularies = {
        name: Vocabulary.of(
            at, categories.tolist(), aligner, getattr(steps[0], "missing_values", np.nan)
        )
        for name, at, categories in zip(names, columns, steps[-1].categories_, strict=False)
    }

    def encode(name: str, codes: range) -> Array:
        first = [0] * len(codes)
        table = {n: each.series(codes if n == name else first) for n, each in vocabularies.items()}
        result = apply_steps(steps, pd.DataFrame(table))
        return np.asarray(result.toarray() if issparse(result) else result, float)

    (blank,) = encode(names[0], range(1))

    def marks(name: str, codes: range) -> list[LevelMarks]:
        return [
            {int(at): cell(row[at]) for at in np.flatnonzero(row != blank)}
            for row in encode(name, codes)
        ]

    found = []
    for at, (name, vocabulary) in zip(columns, vocabularies.items(), strict=True):
        levels = vocabulary.levels
        codes = range(len(levels))
        table = [each for block in blocks(len(codes), 512) for each in marks(name, codes[block])]
        # An encoder may refuse a missing value, or an unknown one.
        for code in (len(levels), len(levels) + 1):
            try:
                table += marks(name, range(code, code + 1))
            except ValueError, TypeError:
                table.append(None)
        found.append((aligner.coded(at, levels, table), vocabulary))
    return list(map(cell, blank)), found
