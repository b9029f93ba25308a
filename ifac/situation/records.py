"""Chooses the training records that the situation test keeps, and the side that each is on."""

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.spec import Spec
from ifac.data.encoding.schema import Schema


def sides_of_groups(schema: Schema, spec: Spec) -> Array:
    """Each intersectional group's side: 0 for the reference, then one each or, in the paper, 1."""
    others = np.arange(len(schema.cells)) != schema.reference_group
    sides: Array = others.astype(int) if spec.method == "paper" else others.cumsum() * others
    return sides


def choose_records(
    group: Array, values: Array, outcome: Array, schema: Schema, spec: Spec
) -> tuple[Array, Array]:
    """The positions of the records, and their sides. Whoever is undisclosed is nobody's neighbour.

    A side with over `situation_test.max_rows` is sampled. Under `matched`, that takes its first
    rows, which must be shuffled.
    """
    usable = np.flatnonzero((outcome >= 0) & (group < len(schema.cells)))
    side = sides_of_groups(schema, spec)[group[usable]]
    _require_neighbours(side == 0, spec)
    members = [usable[side == each] for each in range(side.max() + 1)]
    if spec.method == "paper":
        members = [_shuffled(each, values, outcome, spec.seed) for each in members]
    members = [each[: spec.situation_test.max_rows] for each in members]
    return np.concatenate(members), np.repeat(np.arange(len(members)), list(map(len, members)))


def _require_neighbours(in_reference: Array, spec: Spec) -> None:
    """Raises `IfacError` unless `k` of the records are in the reference group, and some outside."""
    k, paper = spec.situation_test.k, spec.method == "paper"
    counts = {"in": in_reference.sum(), "outside": (~in_reference).sum()}
    for where, needed in (("in", k), ("outside", k if paper else 1)):
        if counts[where] < needed:
            rows = "labelled training rows" if paper else "rows that disclose every sensitive value"
            raise IfacError(
                f"the situation test needs k = {k} {rows} {where} the reference group, but there "
                f"are {counts[where]}. Add rows or lower situation_test.k"
            )


def _shuffled(members: Array, values: Array, labels: Array, seed: int) -> Array:
    """In an order that owes nothing to the file's."""
    content = pd.util.hash_pandas_object(pd.DataFrame(values[members]), index=False).to_numpy()
    return np.random.default_rng(seed).permutation(members[np.lexsort((labels[members], content))])
