"""Learns the schema and the labels from a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import BadValue, IfacError, listed
from ifac.core.numbers import number
from ifac.core.spec import Feature, Spec
from ifac.core.values import Label, Spellings, fold
from ifac.data.encoding.column import Column
from ifac.data.encoding.schema import Schema
from ifac.data.encoding.series import encode_series, factorize, raise_first_error

MOST_LEVELS = 64
NOMINAL = Feature(kind="nominal")


def learn_schema(
    frame: pd.DataFrame, spec: Spec, labels: tuple[Label, Label], notes: list[str]
) -> Schema:
    """The schema of the training rows in `frame`."""
    columns = [learn_column(frame[name], spec, notes) for name in spec.inputs]
    sensitive = columns[: len(spec.sensitive)]
    items = np.column_stack([items_of(column, frame[column.name]) for column in sensitive])
    combinations = tuple(map(tuple, np.unique(items, axis=0).tolist()))
    reference = tuple(_reference_item(column, spec) for column in sensitive)
    if reference not in combinations:
        raise IfacError(f"no training row is in the reference group {spec.reference}")
    spelled = spelled_columns(columns, spec)
    return Schema(tuple(columns), labels, reference, combinations, spelled)


def spelled_columns(columns: Sequence[Column], spec: Spec) -> tuple[int, ...]:
    """The columns in which a user's own model must be given levels that the schema lacks.

    Those are the pooled ones or, under a policy that also decides on new levels, all categories.
    """
    if spec.model.kind != "file":
        return ()
    return tuple(
        at for at, c in enumerate(columns) if c.pooled or (c.categorical and spec.policy.passive)
    )


def learn_column(series: pd.Series, spec: Spec, notes: list[str]) -> Column:
    """A column's levels or bins, and the items that it never has, from its training values.

    Spellings that the user should check are added to `notes`.
    """
    name = str(series.name)
    if name not in spec.features and name not in spec.sensitive:
        return Column(name, "probability", ("any",), spec.missing)
    feature = spec.features.get(name, NOMINAL)
    sensitive = name in spec.sensitive
    grounded = feature.grounded and not sensitive
    column = Column(name, feature.kind, (), spec.missing, weight=feature.weight, grounded=grounded)
    pooled = False
    if feature.kind == "numeric":
        column = _with_bins(column, series, feature.bins)
    elif feature.kind == "ordinal":
        column = replace(column, levels=feature.levels, high=len(feature.levels) - 1)
    else:
        counts = _levels(column, series, feature.levels, notes, may_be_codes=not sensitive)
        commonest = sorted(counts, key=lambda level: (-counts[level], level))
        pooled = len(counts) > MOST_LEVELS and not sensitive
        kept = commonest[:MOST_LEVELS] if pooled else commonest
        column = replace(column, levels=tuple(sorted(kept)))
    seen = set(np.unique(items_of(column, series)).tolist())
    if sensitive:
        # A person may always leave a sensitive value undisclosed.
        seen.add(column.missing)
    if pooled:
        seen.add(column.other)
    has_values = seen != {column.missing}
    if feature.kind == "numeric" and has_values and not sensitive:
        # A number is never new, even in a bin that no training row fell in.
        seen |= set(range(column.missing))
    return replace(column, unseen=tuple(sorted(set(range(column.size)) - seen)))


def items_of(column: Column, series: pd.Series) -> Array:
    """Each value's item in the column. Raises `IfacError` for the first bad value."""
    values, errors = encode_series(column, series)
    raise_first_error(errors, series.index)
    if column.categorical:
        return values.astype(np.int32)
    return np.searchsorted([*column.edges, np.inf], values)


def learn_labels(series: pd.Series, spec: Spec) -> tuple[tuple[Label, Label], Array]:
    """The two labels, and each row's: 1 if favourable, 0 if not, -1 if it has none."""
    column = Column(spec.target, "nominal", (), spec.missing)
    found = sorted(_levels(column, series, (), [], may_be_codes=False))
    if len(found) != 2:
        raise IfacError(
            f"the target {spec.target!r} must have two labels, but has {len(found)}: "
            f"{listed(found)}. Leave unknown labels empty, or list their marker under `missing`"
        )
    favourable = Spellings.of(found).find(spec.favourable)
    if favourable is None:
        raise IfacError(
            f"the favourable label {spec.favourable!r} is not in {spec.target!r}, "
            f"whose labels are {listed(found)}"
        )
    ordered = (found[1 - favourable], found[favourable])
    column = replace(column, levels=ordered)
    items = items_of(column, series)
    labels = np.where(items == column.missing, -1, items).astype(np.int8)
    return _typed(ordered, like=spec.favourable), labels


def _typed(labels: tuple[str, str], like: Label) -> tuple[Label, Label]:
    """The labels in the type that the user wrote the favourable one in."""
    other = fold(labels[0])
    if isinstance(like, bool) and other in ("true", "false"):
        return not like, like
    if not isinstance(like, bool | str):
        try:
            value = number(other)
        except ValueError:
            return labels
        if fold(str(value)) == other:
            return (int(value), like) if type(like) is int and value.is_integer() else (value, like)
    return labels


def _levels(
    column: Column, series: pd.Series, stated: Sequence[str], notes: list[str], may_be_codes: bool
) -> Counter[str]:
    """How often each level occurs, under its stated or else its commonest spelling."""
    codes, distinct = factorize(series)
    counts: Counter[str] = Counter()
    for code, count in enumerate(np.bincount(codes, minlength=len(distinct)).tolist()):
        try:
            if count and (spelling := column.spelling(distinct[code])) is not None:
                counts[spelling] += count
        except BadValue as error:
            raise_first_error({int(np.argmax(codes == code)): error}, series.index)
    families: dict[str, list[str]] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        families.setdefault(fold(spelling), []).append(spelling)
    doubled = {key: family for key, family in families.items() if len(family) > 1}
    # Case tells short codes apart (the ratings Aa and AA), but not words.
    apart = may_be_codes and not stated and all(map(_is_code, doubled))
    if doubled and not stated:
        verdict = "different levels" if apart else "one level"
        notes.append(
            f"In {column.name!r}, {listed(next(iter(doubled.values())))} count as {verdict}. "
            "If that is wrong, list the real ones under the feature's `levels`."
        )
    known = Spellings({level: level for level in stated})
    levels: Counter[str] = Counter()
    for family in families.values():
        for spelling in family:
            levels[known.find(spelling) or (spelling if apart else family[0])] += counts[spelling]
    return levels


def _is_code(folded: str) -> bool:
    return len(folded) <= 3 and folded[0].isalpha() and folded not in ("y", "n", "yes", "no")


def _with_bins(column: Column, series: pd.Series, bins: Sequence[float] | None) -> Column:
    values, errors = encode_series(column, series)
    raise_first_error(errors, series.index)
    present = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    low, high = np.percentile(present, [1, 99])
    if low == high:
        low, high = present.min(), present.max()
    if bins is None:
        # Twelve digits drop the noise of interpolation, so that an edge is what its name says.
        bins = sorted({float(f"{q:.12g}") for q in np.quantile(present, [0.2, 0.4, 0.6, 0.8])})
    names = [str(edge).removesuffix(".0") for edge in bins]
    inner = [f"({left}, {right}]" for left, right in pairwise(names)]
    levels = (f"<= {names[0]}", *inner, f"> {names[-1]}") if names else ("any",)
    return replace(column, levels=levels, edges=tuple(bins), low=float(low), high=float(high))


def _reference_item(column: Column, spec: Spec) -> int:
    item = column.item_named(spec.reference[column.name])
    if item is None or item == column.missing:
        raise IfacError(
            f"no training row has the reference value {spec.reference[column.name]!r} in "
            f"{column.name!r}, whose values are {listed(column.levels)}"
        )
    return item
