"""Lays a case's values beside its neighbours', and finds where they differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ifac.core.rates import UNDISCLOSED
from ifac.core.values import text
from ifac.data.encoding.column import Column
from ifac.data.encoding.schema import Schema
from ifac.situation.situation_test import Neighbour
from ifac_service.domain.records import History

#: Ties can bring in thousands of records. Those past this many more than k are summed up.
MOST_TIED = 100
Difference = Literal["higher", "lower", "differs"]


@dataclass(frozen=True)
class Value:
    """One of the person's values, with its column's role."""

    name: str
    #: None if it is missing.
    shown: str | None
    role: Literal["sensitive", "grounded", "other"]
    unseen: bool


@dataclass(frozen=True)
class Row:
    """A neighbour, with each value and how it differs from the case."""

    neighbour: Neighbour
    #: For each sensitive and each legally grounded column.
    cells: list[tuple[str | None, Difference | None]]


@dataclass(frozen=True)
class Side:
    """One side's table of neighbours."""

    title: str
    #: The share of favourable labels among them, or the model's mean probability for them.
    mean: float
    #: How many of the k places they fill: all, unless the side has fewer people.
    places: float
    rows: list[Row]
    left_out: Sequence[Neighbour]


def person(schema: Schema, case: History) -> list[Value]:
    """The person's values, as the page lists them. Those that are hidden are not in `case`."""
    features = case.features or {}
    items = schema.encode_record(dict.fromkeys(schema.names) | features).items[0].tolist()
    values = []
    for at, (column, item) in enumerate(zip(schema.columns, items, strict=True)):
        if column.name not in features:
            continue
        shown = None if item == column.missing else text(features[column.name])
        unseen = item in column.unseen
        if at < len(schema.sensitive):
            values.append(Value(column.name, shown or UNDISCLOSED, "sensitive", unseen))
        else:
            role: Literal["grounded", "other"] = "grounded" if column.grounded else "other"
            values.append(Value(column.name, shown, role, unseen))
    return values


def sides(schema: Schema, case: History) -> list[Side]:
    """The two tables of neighbours, or none if there was no situation test."""
    test = case.explanation.situation_test
    if not (test and test.neighbours and case.features):
        return []
    columns = [*schema.sensitive, *(schema.columns[at] for at in schema.grounded)]
    # In the model's spelling, as the neighbours are, so that `sales` does not differ from `Sales`.
    own = [column.decode(column.encode(case.features[column.name])) for column in columns]

    def row(neighbour: Neighbour) -> Row:
        theirs = [neighbour.features[column.name] for column in columns]
        differences = map(difference, columns, own, theirs, strict=True)
        return Row(neighbour, list(zip(map(text, theirs), differences, strict=True)))

    sensitive = zip(schema.sensitive, own, strict=False)
    disclosed = {column.name: value for column, value in sensitive if value is not None}
    most = test.k + MOST_TIED
    reference = f"In the reference group ({schema.groups[schema.reference_group]})"
    if test.as_reference is None:
        others = "Among everyone else"
    elif all(each.features.items() >= disclosed.items() for each in test.neighbours["other"]):
        values = ",".join(f"{name}={value}" for name, value in disclosed.items())
        others = f"In this person's own group ({values})"
    else:
        others = "In the groups nearest to this person's own, which is too small"
    titles = {"reference": reference, "other": others}
    return [
        Side(titles[name], *_mean(found, schema), list(map(row, found[:most])), found[most:])
        for name, found in test.neighbours.items()
        if found
    ]


def _mean(neighbours: Sequence[Neighbour], schema: Schema) -> tuple[float, float]:
    """Their mean outcome, and the places that they fill."""
    outcomes = [
        each.label == schema.labels[1] if each.probability is None else each.probability
        for each in neighbours
    ]
    shares = [each.share for each in neighbours]
    return round(fmean(outcomes, shares), 9), sum(shares)


def difference(
    column: Column, own: str | float | None, theirs: str | float | None
) -> Difference | None:
    """How a neighbour's value differs from the person's; None if it does not."""
    if own == theirs:
        return None
    if own is None or theirs is None or column.kind == "nominal":
        return "differs"
    return "higher" if column.encode(theirs) > column.encode(own) else "lower"
