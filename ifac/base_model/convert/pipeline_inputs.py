"""Converts all that comes before a classifier, and rebuilds the table that its owner hands it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.utils import _safe_indexing

from ifac.base_model.convert.alignment import Aligner, tensor
from ifac.base_model.convert.encoders import (
    Vocabulary,
    apply_steps,
    count_encoding_steps,
    tabulate,
)
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OnnxBuilder
from ifac.base_model.convert.transformers import add_transformer
from ifac.base_model.input_mapping import Cell, Coded, Number, Tensor
from ifac.base_model.wrappers import flatten
from ifac.core.values import text
from ifac.data.encoding.schema import Rows

Categories = Sequence[Sequence[Any] | None]


class PipelineInputs:
    """The inputs of one model's graph. The model reads a table with the columns `names`."""

    def __init__(self, builder: OnnxBuilder, aligner: Aligner, names: list[str]) -> None:
        self.names = names
        self.tensors: list[Tensor] = []
        self._builder, self._aligner = builder, aligner
        #: How to rebuild each column: from a place in a tensor, or from the model's own levels.
        self._numbers: dict[str, tuple[Tensor, int]] = {}
        self._vocabularies: dict[str, Vocabulary] = {}
        self._native: set[str] = set()
        #: The members of an ensemble may share their first steps.
        self._converted: dict[tuple[int, ...], str] = {}

    def after(self, steps: list[Any]) -> str:
        """Adds the matrix that the steps make of the table."""
        key = tuple(map(id, steps))
        if key not in self._converted:
            self._converted[key] = self._convert(steps)
        return self._converted[key]

    def with_codes(self, categories: Categories, *, takes_unknown: bool) -> str:
        """Adds the table as a matrix in which each native category is its position."""
        for name, own in zip(self.names, categories, strict=True):
            if own is not None:
                self._native.add(name)
                self._learn(name, Vocabulary.of(self._aligner.column(name), own, self._aligner))
        layout = self._aligner.matrix(self.names, categories, takes_unknown=takes_unknown)
        pairs = zip(self.names, categories, strict=True)
        return self._input(*layout, [name if own is None else None for name, own in pairs])

    def table(self, rows: Rows) -> pd.DataFrame:
        """The rows as the model's owner would hand them over."""
        schema = self._aligner.schema
        columns: dict[str, Any] = dict.fromkeys(self.names, np.zeros(len(rows)))
        for name, vocabulary in self._vocabularies.items():
            levels = tuple(str(text(level)) for level in vocabulary.levels)
            codes = Coded(self._aligner.column(name), levels, ()).codes(rows, schema)
            rebuild = vocabulary.categorical if name in self._native else vocabulary.series
            columns[name] = rebuild(codes)
        matrices = {each.name: each(rows, schema) for each in self.tensors}
        columns |= {name: matrices[t.name][:, place] for name, (t, place) in self._numbers.items()}
        return pd.DataFrame(columns)

    def gives_sparse(self, steps: list[Any]) -> bool:
        """Whether the steps, once added, turn the table into a sparse matrix."""
        example = self._aligner.usable_rows(self.tensors, complete=True).take(slice(1))
        result = apply_steps(steps, self.table(example))
        return bool(issparse(result))

    def _convert(self, steps: list[Any]) -> str:
        builder = self._builder
        if steps and isinstance(steps[0], ColumnTransformer):
            parts = [self._branch(*each) for each in _branches(steps[0], self.names)]
            x, rest = builder.op("Concat", *parts, axis=1), steps[1:]
        elif count_encoding_steps(steps):
            x, rest = self._branch(steps, self.names), []
        else:
            # Its owner may have made one-hot columns beforehand.
            x, rest = self._input(*self._aligner.matrix(self.names), self.names), steps
        for step in rest:
            if isinstance(step, ColumnTransformer):
                raise ConversionError("a ColumnTransformer must be its first step, and only one")
            x = add_transformer(builder, step, x)
        return x

    def _branch(self, steps: list[Any], names: list[str]) -> str:
        aligner = self._aligner
        if count := count_encoding_steps(steps):
            blank, found = tabulate(steps[:count], names, aligner)
            for name, (_, vocabulary) in zip(names, found, strict=True):
                self._learn(name, vocabulary)
            x = self._input(blank, [source for source, _ in found], [])
        else:
            sources = [aligner.number(aligner.column(name), at) for at, name in enumerate(names)]
            x = self._input([0.0] * len(names), sources, names)
        for step in steps[count:]:
            x = add_transformer(self._builder, step, x)
        return x

    def _input(
        self, blank: list[Cell], sources: Sequence[Number | Coded], numbers: Sequence[str | None]
    ) -> str:
        """`numbers` names the column that stands in each place as it is in the owner's table."""
        added = tensor(self._builder.input(len(blank)), "float64", blank, sources)
        self.tensors.append(added)
        self._numbers |= {name: (added, place) for place, name in enumerate(numbers) if name}
        return added.name

    def _learn(self, name: str, vocabulary: Vocabulary) -> None:
        self._vocabularies[name] = self._vocabularies.get(name, vocabulary).union(vocabulary)


def _branches(step: ColumnTransformer, names: list[str]) -> Iterator[tuple[list[Any], list[str]]]:
    for _, branch, chosen in step.transformers_:
        columns = list(_safe_indexing(pd.DataFrame(columns=names), chosen, axis=1).columns)
        if branch != "drop" and columns:
            yield flatten(branch), columns
