"""Aligns the names and levels that a user's model knows with those of the spec and the data."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ifac.base_model.input_mapping import Cell, Coded, Number, Tensor, as_number, spellings_of
from ifac.base_model.runtime import Graph
from ifac.base_model.wrappers import name_finder
from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.numbers import NOT_NUMBERS
from ifac.core.spec import Spec
from ifac.core.values import text
from ifac.data.encoding.schema import Rows, Schema

#: What one level puts in which places of a tensor, or None if the model refuses that level.
LevelMarks = dict[int, Cell] | None


@dataclass(frozen=True)
class ConvertedModel:
    """What a converter returns: the graph, how to build its inputs, and what to verify it with."""

    graph: Graph
    tensors: tuple[Tensor, ...]
    #: The output whose last column is the probability of the second class.
    output: str
    classes: Sequence[Any]
    #: That probability as the user's own library computes it, unless theirs is ONNX.
    original: Callable[[Rows], Array] | None = None
    #: Marks the rows for which that library's `predict` gives the second class, if it has one.
    predicts_second: Callable[[Rows], Array] | None = None


@dataclass(frozen=True)
class Aligner:
    """Maps a model's inputs to the schema's columns, and adds what does not line up to `notes`.

    In its methods, `at` is a column's position in the schema, and `place` a position in one of the
    model's inputs.
    """

    schema: Schema
    spec: Spec
    #: Training rows to try the model on.
    sample: Rows
    notes: list[str]
    #: The owner's own probabilities for the sample, where they gave them.
    own: Array | None = None

    def usable_rows(self, tensors: Sequence[Tensor], *, complete: bool = False) -> Rows:
        """The sample's rows that the model takes; if `complete`, only those that give it no NaN."""
        usable = np.ones(len(self.sample), bool)
        for each in tensors:
            checked = without_nan(each) if complete else each
            for at, refused in checked.refusals(self.sample, self.schema):
                usable &= ~refused
                if not usable.any() and not complete:
                    raise IfacError(f"the model can take no row's {self.schema.names[at]!r}")
        return self.sample.take(usable) if usable.any() else self.usable_rows(tensors)

    def find(self, name: str) -> int | None:
        """The position of the column that the model calls `name`, or None if there is none."""
        return self._find(name)

    @cached_property
    def _find(self) -> Callable[[str], int | None]:
        return name_finder(self.schema.names)

    def holds_words(self, name: str) -> bool:
        """Whether the model's input `name` is a column with levels that are no numbers."""
        at = self.find(name)
        return at is not None and bool(self._words(at))

    def column(self, name: str) -> int:
        """Like `find`, but raises `IfacError` if the spec lacks the column."""
        if (at := self.find(name)) is None:
            raise IfacError(
                f"the model reads {name!r}, which is not in the spec. Add it under [features], "
                "with grounded = false if it should reach the model only"
            )
        return at

    def input_names(self, width: int) -> list[str]:
        """The names of the inputs of a model that has stored none."""
        names = list(self.spec.model.columns or self.spec.features)
        if len(names) != width:
            raise IfacError(
                f"the model takes {width} unnamed columns, not {len(names)}. List their names in "
                "order under model.columns, with `job_Sales` for a one-hot column"
            )
        if not self.spec.model.columns:
            self.notes.append(
                f"Your model's inputs have no names, so it is given {listed(names, 40)}, in that "
                "order. If that is wrong, list them under model.columns."
            )
        return names

    def number(self, at: int, place: int) -> Number | Coded:
        """A column that the model takes as a number, whatever its kind in the spec."""
        column = self.schema.columns[at]
        if not column.categorical:
            return Number(at, place)
        if words := self._words(at):
            raise IfacError(
                f"the model takes {column.name!r} as a number, but it holds {listed(words, 3)}. "
                "Save the model with its encoder, as a pipeline, or use model.kind = 'external'"
            )
        if at in self.schema.spelled:
            return Number(at, place)
        marks: list[LevelMarks] = [{place: cell(as_number(v))} for v in (*column.levels, None)]
        return self.coded(at, column.levels, [*marks, None])

    def _words(self, at: int) -> list[str]:
        column = self.schema.columns[at]
        levels = [v for v in column.levels if column.categorical and v.lower() not in NOT_NUMBERS]
        return [level for level in levels if math.isnan(as_number(level))]

    def levels(self, at: int, categories: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """A model's categories for a column: the levels, and those that mean missing."""
        column = self.schema.columns[at]
        levels = [each for each in categories if column.spelling(each) is not None]
        return levels, [each for each in categories if column.spelling(each) is None]

    def coded(
        self, at: int, levels: Sequence[Any], marks: Sequence[LevelMarks], spare: int = 0
    ) -> Coded:
        """A column that the model looks up. It may lack `spare` levels without remark."""
        column = self.schema.columns[at]
        coded = Coded(at, tuple(str(text(level)) for level in levels), tuple(marks))
        if not column.categorical:
            return coded
        missing, unknown = len(levels), len(levels) + 1
        codes = [coded.code(level) for level in column.levels]
        had = [item for item in range(column.missing) if item not in column.unseen]
        lacking = [column.levels[item] for item in had if codes[item] == unknown]
        if len(lacking) > spare:
            problem = f"your model knows {column.name!r} as {listed(levels, 5)}, and not as "
            if len(lacking) == len(had):
                raise IfacError(f"{problem}{listed(lacking, 5)}. Give the values as it knows them")
            fate = "go to review" if marks[-1] is None else "reach it as unknown"
            self.notes.append(f"Rows will {fate} where {problem}{listed(lacking, 5)}.")
        items = [item for level in levels if (item := column.spellings.find(level)) is not None]
        if len(set(items)) < len(items):
            duplicates = [each for each in levels if items.count(column.spellings.find(each)) > 1]  # type: ignore[arg-type]
            self.notes.append(
                f"Your model tells apart {listed(duplicates, 4)} in {column.name!r}, but is always "
                "given one spelling. To keep its own answers, use model.kind = 'external'."
            )
        if at in self.schema.spelled:
            return coded
        return replace(coded, by_item=(*codes, missing, unknown))

    def matrix(
        self,
        names: Sequence[str],
        categories: Sequence[Sequence[Any] | None] = (),
        *,
        takes_unknown: bool = False,
    ) -> tuple[list[Cell], list[Number | Coded]]:
        """The blank row and the sources of named numbers, category codes and one-hot columns.

        With `takes_unknown`, a category that the model lacks reaches it as missing.
        """
        sources: list[Number | Coded] = []
        dummies: dict[int, dict[str, int]] = {}
        for place, name in enumerate(names):
            if categories and (own := categories[place]) is not None:
                at = self.column(name)
                levels, blanks = self.levels(at, own)
                code = {level: float(code) for code, level in enumerate(own)}
                cells = [*map(code.get, levels), code[blanks[0]] if blanks else None]
                codes: list[LevelMarks] = [{place: each} for each in cells]
                sources.append(
                    self.coded(at, levels, [*codes, {place: None} if takes_unknown else None])
                )
            elif self.find(name) is None and (dummy := self._dummy(name)):
                dummies.setdefault(dummy[0], {})[dummy[1]] = place
            else:
                sources.append(self.number(self.column(name), place))
        for at, places in dummies.items():
            levels, blanks = self.levels(at, [each for each in places if each != "nan"])
            self._check_dummy_levels(at, levels, [names[places[level]] for level in levels])
            missing = blanks[0] if blanks else "nan"
            marks: list[LevelMarks] = [{places[level]: 1.0} for level in levels]
            marks.append({places[missing]: 1.0} if missing in places else {})
            # An unknown value sets none of the one-hot columns.
            marks.append({})
            # `drop_first` leaves one level without a column.
            sources.append(self.coded(at, levels, marks, spare=1))
        return [0.0] * len(names), sources

    def _dummy(self, name: str) -> tuple[int, str] | None:
        """The column and level behind a name that `pandas.get_dummies` made."""
        for cut in reversed([found.start() for found in re.finditer("[_=]", name)]):
            at, level = self.find(name[:cut]), name[cut + 1 :]
            if at is not None and (self.schema.columns[at].categorical or as_number(level) >= 0):
                return at, self._unmangled(at, level)
        return None

    def _unmangled(self, at: int, level: str) -> str:
        """The level that a name stands for, where a library has replaced its spaces or signs."""
        column = self.schema.columns[at]
        if "_" not in level or not column.categorical:
            return level
        known = {*column.levels, *filter(None, spellings_of(self.sample, self.schema, at))}
        found = name_finder(spellings := sorted(known))(level)
        return level if found is None else spellings[found]

    def _check_dummy_levels(self, at: int, levels: list[str], names: list[str]) -> None:
        """A column that the spec lacks, such as `job_years`, must not pass for a level of `job`."""
        column = self.schema.columns[at]
        if not column.categorical or column.pooled:
            return
        unmatched = [
            n for n, v in zip(names, levels, strict=True) if column.spellings.find(v) is None
        ]
        if unmatched and len(unmatched) == len(levels):
            # None is a level, so this raises the error for a column that is not in the spec.
            self.column(unmatched[0])
        if unmatched:
            self.notes.append(
                f"Your model's inputs {listed(unmatched, 5)} are taken for levels of "
                f"{column.name!r} that the training rows lack, and are 0. If they are columns, "
                "add them under [features]."
            )


def tensor(
    name: str, dtype: str, blank: Sequence[Cell], sources: Sequence[Number | Coded]
) -> Tensor:
    """One input of a graph, from its blank row and the columns that write into it."""
    numbers = tuple(each for each in sources if isinstance(each, Number))
    coded = tuple(each for each in sources if isinstance(each, Coded))
    return Tensor(name, dtype, tuple(blank), numbers, coded)


def without_nan(tensor: Tensor, takes_nan: Callable[[int], bool] = lambda column: False) -> Tensor:
    """The tensor, refusing each value that would be NaN in a column where the model takes none."""

    def strict(each: Coded) -> Coded:
        # An encoder may pass NaN on, for a missing value or for an unknown one.
        marks = tuple(None if marks and None in marks.values() else marks for marks in each.marks)
        return each if marks == each.marks or takes_nan(each.column) else replace(each, marks=marks)

    numbers = tuple(replace(each, takes_missing=takes_nan(each.column)) for each in tensor.numbers)
    return replace(tensor, numbers=numbers, coded=tuple(map(strict, tensor.coded)))


def cell(value: float) -> Cell:
    """A number as a tensor stores it: None for NaN, which JSON lacks."""
    return None if math.isnan(value) else float(value)
