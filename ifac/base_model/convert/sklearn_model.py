"""Converts a fitted scikit-learn pipeline or classifier.

Encoders are not converted but tabulated: each is asked once what it makes of every level, of a
missing value and of an unknown one. Only numbers then reach the graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

from ifac.base_model.convert.alignment import Aligner, ConvertedModel, LevelMarks, cell, tensor
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OUTPUT, OnnxBuilder
from ifac.base_model.input_mapping import Cell, Coded, Number, as_number, spellings_of
from ifac.core.arrays import Array, blocks
from ifac.data.encoding.schema import Rows

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


@dataclass(frozen=True)
class Vocabulary:
    """What an encoder must be handed for each code: its levels, missing, and an unknown value."""

    values: list[Any]
    numeric: bool

    def series(self, codes: Any) -> pd.Series:
        """The value for each code, as a column that the encoder accepts."""
        series = pd.Series([self.values[code] for code in codes], dtype=object)
        return series.infer_objects() if self.numeric else series


def convert_pipeline(estimator: Any, aligner: Aligner) -> ConvertedModel:
    """Converts a fitted pipeline or classifier, with an input for each of its branches."""
    *steps, classifier = _flatten(estimator)
    if not hasattr(classifier, "predict_proba") or not hasattr(classifier, "classes_"):
        raise ConversionError(
            f"{type(classifier).__name__} is no fitted classifier with predict_proba"
        )
    first = steps[0] if steps else classifier
    named = hasattr(first, "feature_names_in_")
    names = list(first.feature_names_in_) if named else aligner.input_names(first.n_features_in_)
    if not isinstance(first, ColumnTransformer) and not _count_encoding_steps(steps):
        return _convert_plain(estimator, steps, classifier, names, aligner)
    branches = [(steps, names)]
    if isinstance(first, ColumnTransformer):
        branches = list(_branches(first, names))
    builder, parts, tensors = OnnxBuilder(), [], []
    coded: dict[str, tuple[Coded, Vocabulary]] = {}
    numbers = {
        n for branch, columns in branches if not _count_encoding_steps(branch) for n in columns
    }

    def table(rows: Rows) -> pd.DataFrame:
        """The rows as the pipeline's owner would hand them over."""
        columns: dict[str, Any] = dict.fromkeys(names, np.zeros(len(rows)))
        for name, (source, vocabulary) in coded.items():
            columns[name] = vocabulary.series(source.codes(rows, aligner.schema))
        for name in numbers:
            spellings = spellings_of(rows, aligner.schema, aligner.column(name))
            columns[name] = np.array(list(map(as_number, spellings)))
        return pd.DataFrame(columns)

    for branch, columns in branches:
        if count := _count_encoding_steps(branch):
            blank, found = _tabulate(branch[:count], columns, aligner)
            coded |= dict(zip(columns, found, strict=True))
            sources: list[Number | Coded] = [source for source, _ in found]
        else:
            blank = [0.0] * len(columns)
            sources = [aligner.number(aligner.column(n), place) for place, n in enumerate(columns)]
        x = builder.input(len(blank))
        tensors.append(tensor(x, "float64", blank, sources))
        for step in branch[count:]:
            x = builder.transform(step, x)
        parts.append(x)
    x = builder.op("Concat", *parts, axis=1)
    if isinstance(first, ColumnTransformer):
        for step in steps[1:]:
            x = builder.transform(step, x)
    example = table(aligner.usable_rows(tensors, complete=True).take(slice(1)))
    graph = builder.finish(classifier, x, sparse=issparse(_apply(steps, example)))
    return ConvertedModel(
        graph,
        tuple(tensors),
        OUTPUT,
        classifier.classes_.tolist(),
        lambda rows: estimator.predict_proba(table(rows))[:, -1],
    )


def _convert_plain(
    estimator: Any, steps: list[Any], classifier: Any, names: list[str], aligner: Aligner
) -> ConvertedModel:
    """A model of numbers only, whose owner may have made one-hot columns beforehand."""
    builder = OnnxBuilder()
    x = builder.input(len(names))
    inputs = tensor(x, "float64", *aligner.matrix(names))
    for step in steps:
        x = builder.transform(step, x)

    def original(rows: Rows) -> Array:
        table = pd.DataFrame(inputs(rows, aligner.schema), columns=names)
        return np.asarray(estimator.predict_proba(table))[:, -1]

    classes = classifier.classes_.tolist()
    return ConvertedModel(builder.finish(classifier, x), (inputs,), OUTPUT, classes, original)


def _flatten(step: Any) -> list[Any]:
    """The steps that do something, without their wrappers."""
    if isinstance(step, FrozenEstimator):
        return _flatten(step.estimator)
    if hasattr(step, "best_estimator_"):
        return _flatten(step.best_estimator_)
    if isinstance(step, Pipeline):
        return [inner for _, outer in step.steps for inner in _flatten(outer)]
    idle = isinstance(step, FunctionTransformer) and step.func is None
    return [] if idle or step is None or isinstance(step, str) else [step]


def _branches(step: ColumnTransformer, names: list[str]) -> Iterator[tuple[list[Any], list[str]]]:
    for _, branch, chosen in step.transformers_:
        columns = list(_safe_indexing(pd.DataFrame(columns=names), chosen, axis=1).columns)
        if branch != "drop" and columns:
            yield _flatten(branch), columns


def _count_encoding_steps(steps: list[Any]) -> int:
    """How many of the first steps are imputers and then an encoder; 0 if no encoder follows."""
    for count, step in enumerate(steps, 1):
        if not isinstance(step, SimpleImputer):
            return count if isinstance(step, ENCODERS) else 0
    return 0


def _apply(steps: list[Any], table: Any) -> Any:
    for step in steps:
        table = step.transform(table)
    return table


def _tabulate(
    steps: list[Any], names: list[str], aligner: Aligner
) -> tuple[list[Cell], list[tuple[Coded, Vocabulary]]]:
    """The result for each column's first level, and how each other value changes it."""
    columns = [aligner.column(name) for name in names]
    vocabularies = {
        name: _vocabulary(at, categories, steps[0], aligner)
        for name, at, categories in zip(names, columns, steps[-1].categories_, strict=False)
    }

    def encode(name: str, codes: range) -> Array:
        first = [0] * len(codes)
        table = {n: each.series(codes if n == name else first) for n, each in vocabularies.items()}
        result = _apply(steps, pd.DataFrame(table))
        return np.asarray(result.toarray() if issparse(result) else result, float)

    (blank,) = encode(names[0], range(1))

    def marks(name: str, codes: range) -> list[LevelMarks]:
        return [
            {int(at): cell(row[at]) for at in np.flatnonzero(row != blank)}
            for row in encode(name, codes)
        ]

    found = []
    for at, (name, vocabulary) in zip(columns, vocabularies.items(), strict=True):
        *levels, _missing, _unknown = vocabulary.values
        codes = range(len(levels))
        table = [each for block in blocks(len(codes), 512) for each in marks(name, codes[block])]
        # An encoder may refuse a missing value, or an unknown one.
        for code in (len(levels), len(levels) + 1):
            try:
                table += marks(name, range(code, code + 1))
            except (ValueError, TypeError):
                table.append(None)
        found.append((aligner.coded(at, levels, table), vocabulary))
    return list(map(cell, blank)), found


def _vocabulary(at: int, categories: Array, first: Any, aligner: Aligner) -> Vocabulary:
    levels, blanks = aligner.levels(at, categories.tolist())
    missing = blanks[0] if blanks else getattr(first, "missing_values", np.nan)
    words = any(isinstance(level, str) for level in levels)
    # A value of the levels' own type that no real column holds.
    unknown = "\0" if words else -(2**31)
    return Vocabulary([*levels, missing, unknown], numeric=not words)
