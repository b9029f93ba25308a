"""Sums any figures by group, over any number of chunks and in fixed memory.

Where groups are only probable, a group's mean is its weight in a regression of the figure on the
probabilities: the linear estimator. For probabilities of 0 and 1, that is the plain mean.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from ifac.core import jackknife
from ifac.core.arrays import Array, distinct
from ifac.core.errors import IfacError
from ifac.core.rates import LEAST_ROWS
from ifac.workflows.membership import Grouper, Membership

MOST_GROUPS = 3000
#: Sensitive columns whose values, taken together, divide people into groups.
Columns = tuple[str, ...]


@dataclass(frozen=True)
class Groups:
    """The groups that some sensitive columns form, with their sums."""

    columns: Columns
    #: Each group's value in each of the columns, by position.
    items: list[tuple[int, ...]]
    names: list[str]
    reference: int | None
    #: False if the sums are estimated from probabilities.
    exact: bool
    #: By figure, the `jackknife.replicates` of each group's sum. `rows` counts its people.
    sums: dict[str, Array]
    #: By figure, each group's sum with the probabilities as weights.
    weighted: dict[str, Array]
    #: For each group, what share of a known person each of its people is worth.
    precision: Array

    def share(self, part: str, whole: str) -> Array:
        """The replicates of one sum over another."""
        with np.errstate(divide="ignore", invalid="ignore"):
            share: Array = self.sums[part] / self.sums[whole]
        return share

    def over_reference(self, figure: Array) -> Array:
        """The replicates of a figure over the reference group's; NaN if there is none."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio: Array = figure / self.of_reference(figure)
        return ratio

    def of_reference(self, figure: Array) -> Array:
        """The reference group's part of an array whose last axis is the groups; else NaN."""
        return figure[..., [self.reference]] if self.reference is not None else figure * np.nan

    def enough(self, whole: str) -> Array:
        """Marks the groups in which a figure over this sum would rest on enough people."""
        marks: Array = self.sums[whole][0] * self.precision >= LEAST_ROWS - 1e-6
        return marks

    def comparable(self, whole: str) -> Array:
        """Like `enough`, if the reference group has enough too."""
        enough = self.enough(whole)
        return enough & (self.reference is not None and bool(enough[self.reference]))


class GroupSums:
    """For each sensitive column alone and, if there are several, for their intersections."""

    def __init__(self, grouper: Grouper) -> None:
        self._grouper, self._random = grouper, np.random.default_rng(0)
        sensitive = grouper.spec.sensitive
        divisions = dict.fromkeys([*((name,) for name in sensitive), sensitive])
        #: By the known values, and then by block and probable group: the sums of the probabilities
        #: times those of each probable group, and times each figure.
        self._sums: dict[Columns, dict[tuple[int, ...], Array]] = {each: {} for each in divisions}
        self._figures: list[str] = []

    def add(self, membership: Membership, figures: Mapping[str, Array]) -> None:
        """Adds people, with the same figures in every call."""
        self._figures = ["rows", *figures]
        matrix = np.column_stack([np.ones(len(membership)), *figures.values()])
        block = self._random.integers(jackknife.BLOCKS, size=len(membership))
        for columns, sums in self._sums.items():
            items, chances = divide(self._grouper, columns, membership)
            # A column of zeros, since there may be no known one.
            copies, code = distinct(np.c_[items, np.zeros(len(items), np.int32)])
            self._refuse_too_many(columns, len(copies) * chances.shape[1])
            width = chances.shape[1]
            cells = ((code * jackknife.BLOCKS + block) * width)[:, None] + np.arange(width)
            starts = np.arange(len(items) + 1) * width
            shape = len(copies) * jackknife.BLOCKS * width, len(items)
            weights = sparse.csc_array((chances.ravel(), cells.ravel(), starts), shape)
            found = np.c_[weights @ chances, weights @ matrix]
            by_code = found.reshape(len(copies), jackknife.BLOCKS, width, -1)
            for known, more in zip(map(tuple, items[copies].tolist()), by_code, strict=True):
                if min(known, default=0) >= 0:
                    sums[known] = sums.get(known, 0) + more
            self._refuse_too_many(columns, len(sums) * width)

    def finish(self) -> list[Groups]:
        """The columns alone, in the spec's order, and then any intersections."""
        return [self._groups(columns) for columns in self._sums]

    def _groups(self, columns: Columns) -> Groups:
        grouper = self._grouper
        probable = [name for name in columns if name in grouper.probable]
        order = [name for name in columns if name not in probable] + probable
        cells = list(product(*(range(len(grouper.values(name))) for name in probable)))
        width, found = len(cells), []
        for known, by_block in sorted(self._sums[columns].items()):
            both = jackknife.replicates(by_block)
            overlap, weighted = both[..., :width], both[..., width:]
            sums, precision = weighted, np.ones(width)
            if probable:
                inverse = np.linalg.inv(overlap + 1e-6 * np.eye(width))
                sums = weighted[..., :1] * (inverse @ weighted)
                sums[..., 0] = weighted[..., 0]
                precision = 1 / (inverse[0].diagonal() * np.maximum(weighted[0, :, 0], 1))
            for at, cell in enumerate(cells):
                items = tuple((*known, *cell)[order.index(name)] for name in columns)
                if weighted[0, at, 0] >= 0.5:
                    found.append((items, sums[:, at], weighted[0, at], precision[at]))
        listed = [each[0] for each in found]
        shape = len(found), jackknife.BLOCKS + 1, len(self._figures)
        sums = np.array([each[1] for each in found]).reshape(shape).T
        weighted = np.array([each[2] for each in found]).reshape(shape[::2]).T
        reference = tuple(map(grouper.reference, columns))
        return Groups(
            columns,
            listed,
            [self._name(columns, items) for items in listed],
            next((at for at, items in enumerate(listed) if items == reference), None),
            exact=not probable,
            sums=dict(zip(self._figures, sums, strict=True)),
            weighted=dict(zip(self._figures, weighted, strict=True)),
            precision=np.array([each[3] for each in found]),
        )

    def _name(self, columns: Columns, items: tuple[int, ...]) -> str:
        values = {c: self._grouper.values(c)[at] for c, at in zip(columns, items, strict=True)}
        if len(columns) == 1:
            return values[columns[0]]
        return ",".join(f"{column}={value}" for column, value in values.items())

    @staticmethod
    def _refuse_too_many(columns: Columns, count: int) -> None:
        if count > MOST_GROUPS:
            raise IfacError(f"{' and '.join(columns)} form over {MOST_GROUPS:,} groups")


def divide(grouper: Grouper, columns: Columns, people: Membership) -> tuple[Array, Array]:
    """The items of those columns that are known, and the chance of each mix of the others."""
    known = [grouper.known.index(name) for name in columns if name in grouper.known]
    chances = np.ones((len(people), 1))
    for name in (name for name in columns if name in grouper.probable):
        both = chances[:, :, None] * grouper.chances_of(name, people)[:, None, :]
        chances = both.reshape(len(people), -1)
    return people.items[:, known], chances


def chances_in(grouper: Grouper, groups: Groups, at: int, people: Membership) -> Array:
    """Each person's chance of being in one of the groups."""
    chance = np.ones(len(people))
    for name, item in zip(groups.columns, groups.items[at], strict=True):
        if name in grouper.probable:
            chance *= grouper.chances_of(name, people)[:, item]
        else:
            chance *= people.items[:, grouper.known.index(name)] == item
    return chance
