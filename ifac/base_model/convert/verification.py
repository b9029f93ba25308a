"""Checks that a converted model gives the probabilities of the original."""

import numpy as np

from ifac.base_model.convert.alignment import Aligner, ConvertedModel, without_nan
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.input_mapping import Tensor
from ifac.base_model.runtime import TOLERANCE, Supplied
from ifac.core.arrays import Array
from ifac.core.errors import listed
from ifac.data.encoding.schema import Rows

#: A user's model is checked on at most this many rows.
SAMPLE = 2000


def check_tolerance(stored: Array, original: Array) -> None:
    """Raises `ConversionError` if two probabilities differ by over `TOLERANCE`, or one is NaN."""
    difference = abs(stored - original).max()
    if np.isnan(difference) or difference > TOLERANCE:
        raise ConversionError(f"its probabilities would be off by up to {difference:.2g}")


def mismatches(ours: Array, own: Array) -> Array:
    """Marks the rows where the owner's probability, of either class, is not ours. NaN is no mark.

    Their column may be rounded, to two decimals or more.
    """
    given = own[~np.isnan(own)]
    digits = next((d for d in (2, 3, 4) if np.allclose(given, given.round(d), 0, 1e-7)), 9)
    tolerance = TOLERANCE + 0.5 / 10**digits
    marks: Array = min(abs(ours - own) > tolerance, abs(1 - ours - own) > tolerance, key=np.sum)
    return marks


def verify(converted: ConvertedModel, aligner: Aligner) -> tuple[Tensor, ...]:
    """Tries a converted model on the sample, and returns the inputs to store with it.

    Those inputs refuse a missing value in each column where the model cannot take one. Raises
    `ConversionError` unless the graph gives probabilities that agree with the original's.
    """
    schema = aligner.schema

    def stored(rows: Rows) -> Array:
        adapter = Supplied(converted.tensors, converted.output, reversed=False)
        return adapter.probability(rows, schema, converted.graph)

    complete = aligner.usable_rows(converted.tensors, complete=True)
    # The graph runs before the original does: ONNX Runtime rejects a tree whose indices are out of
    # range, where scikit-learn would read past its arrays.
    stored(complete)

    def takes_nan(at: int) -> bool:
        values, spellings = complete.values[:20].copy(), complete.spellings[:20].copy()
        values[:, at] = schema.columns[at].encode(None)
        spellings[:, np.equal(schema.spelled, at)] = None
        with_missing = schema.rows(values, spellings)
        original = converted.original or stored
        try:
            return all(np.isfinite(each(with_missing)).all() for each in (stored, original))
        except ValueError:
            return False

    tensors = tuple(
        without_nan(each, takes_nan) if each.dtype.startswith("float") else without_nan(each)
        for each in converted.tensors
    )
    rows = aligner.usable_rows(tensors)
    ours = stored(rows)
    if not ((ours >= -1e-6) & (ours <= 1 + 1e-6)).all():
        raise ConversionError("its output is not a probability from 0 to 1")
    if converted.original:
        check_tolerance(ours, converted.original(rows))
    if len(rows) < len(aligner.sample):
        refusals = (each for tensor in tensors for each in tensor.refusals(aligner.sample, schema))
        names = sorted({schema.names[at] for at, refused in refusals if refused.any()})
        aligner.notes.append(
            f"{1 - len(rows) / len(aligner.sample):.1%} of the rows go to review, because your "
            f"model cannot take their missing or unknown value in {listed(names)}."
        )
    return tensors
