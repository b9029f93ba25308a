"""All rates of one stage: by group and by each sensitive column alone, and their gaps."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import RATES, GroupRates, Outcomes, comparable, gap, group_rates, tally

#: A sensitive column and one of its values; or `GROUPS` and the name of an intersectional group.
Key = tuple[str, str]
GROUPS = ""
#: The rates that have a gap.
COMPARED = (*RATES, "abstention")
#: By rate, the groups that its gap is taken over.
Among = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Ends:
    """The groups with the lowest and the highest value of a rate."""

    lowest: str
    highest: str


@dataclass(frozen=True)
class Stage:
    """Each group's rates at one stage, and how they compare."""

    groups: dict[str, GroupRates]
    #: By sensitive column and value. Whoever states a value counts for it.
    columns: dict[str, dict[str, GroupRates]]
    #: The highest group's rate less the lowest's, and which groups those are.
    gaps: dict[str, float | None]
    gap_groups: dict[str, Ends | None]
    #: The lowest PDR over the highest. Its groups are those of the PDR gap.
    four_fifths_ratio: float | None
    #: The lowest PDR of another group over the `reference` group's, and which group that is.
    impact_ratio: float | None
    impact_group: str | None
    reference: str
    #: The groups whose PDR rests on too few rows, and which are in no gap.
    too_small: list[str]


@dataclass(frozen=True)
class Counts:
    """One stage's rows by decision and label, for each group and each sensitive value."""

    keys: list[Key]
    #: The reference value by column, and the reference group under `GROUPS`.
    references: dict[str, str]
    #: A `rates.tally`, with a row for each key.
    tallies: Array
    #: For each key, as `Outcomes.expected`.
    expected: Array

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """The sum by key, since one split of a table may know a group that another does not."""
        parts = list(parts)
        keys = list(dict.fromkeys(key for part in parts for key in part.keys))
        tallies, expected = np.zeros((len(keys), 3, 3), np.int64), np.zeros(len(keys))
        for part in parts:
            places = list(map(keys.index, part.keys))
            tallies[places] += part.tallies
            expected[places] += part.expected
        return cls(keys, parts[0].references, tallies, expected)

    @property
    def everyone(self) -> Array:
        """All rows, by decision and label."""
        return np.asarray(self.tallies[self._rows(GROUPS)].sum(axis=0))

    def stage(
        self, outcomes: Outcomes | None = None, copies: float = 1, among: Among | None = None
    ) -> Stage:
        """The rates. `outcomes` has a row for each key; for it and `copies`, see `group_rates`."""
        labelled = outcomes or Outcomes(self.tallies, self.tallies.sum(axis=2), self.expected)

        def rates(column: str) -> dict[str, GroupRates]:
            rows = self._rows(column)
            expected = None if labelled.expected is None else labelled.expected[rows]
            own = Outcomes(labelled.counts[rows], labelled.cohort[rows], expected)
            names = [self.keys[at][1] for at in rows]
            return group_rates(names, self.tallies[rows], own, copies, self.references[column])

        columns = {column: rates(column) for column in self.references}
        return _compared(columns.pop(GROUPS), columns, self.references[GROUPS], among or {})

    def _rows(self, column: str) -> list[int]:
        return [at for at, key in enumerate(self.keys) if key[0] == column]


@dataclass(frozen=True)
class Grouping:
    """A model's groups and sensitive values.

    A stored tally has a row for each group, and then one for each value. The latter count only the
    people of no intersectional group, such as those who state their race and not their sex.
    """

    #: As `Schema.groups` and `Schema.cells`.
    groups: list[str]
    cells: list[tuple[int, ...]]
    #: Each sensitive column's values.
    levels: dict[str, list[str]]
    #: The reference group's position.
    reference: int

    @cached_property
    def keys(self) -> list[Key]:
        """What each row of a tally is for."""
        values = [(column, level) for column, levels in self.levels.items() for level in levels]
        return [*((GROUPS, group) for group in self.groups), *values]

    def value_rows(self, group: Array, items: Array) -> tuple[Array, Array]:
        """Each value that someone of no intersectional group states: who, and its tally's row."""
        sizes = np.array([len(levels) for levels in self.levels.values()])
        sensitive = items[:, : len(sizes)]
        people, columns = np.nonzero((sensitive < sizes) & (group >= len(self.cells))[:, None])
        return people, self._starts[columns] + sensitive[people, columns]

    def tally(self, group: Array, items: Array, decision: Array, label: Array) -> Array:
        """A tally to store. `items` are the rows' `Rows.items`."""
        people, rows = self.value_rows(group, items)
        every = np.r_[np.arange(len(group)), people]
        return tally(np.r_[group, rows], decision[every], label[every], len(self.keys))

    def expected(self, group: Array, items: Array, counted: Array, probability: Array) -> Array:
        """The sum of the probabilities of the `counted` rows, laid out as a stored tally."""
        people, rows = self.value_rows(group, items)
        weights = np.where(counted, probability, 0)
        return np.bincount(np.r_[group, rows], np.r_[weights, weights[people]], len(self.keys))

    def complete(self, stored: Array) -> Array:
        """Adds each intersectional group's row to those of its values, which may be absent."""
        whole = np.zeros((len(self.keys), *stored.shape[1:]), stored.dtype)
        whole[: len(stored)] = stored
        for rows in (self._starts + np.array(self.cells)).T:
            np.add.at(whole, rows, stored[: len(self.cells)])
        return whole

    def counts(self, stored: Array, expected: Array | None = None) -> Counts:
        """The counts in a stored tally."""
        own = zip(self.levels.items(), self.cells[self.reference], strict=True)
        references = {column: levels[item] for (column, levels), item in own}
        expected = np.full(len(self.keys), np.nan) if expected is None else self.complete(expected)
        references = {GROUPS: self.groups[self.reference], **references}
        return Counts(self.keys, references, self.complete(stored), expected)

    @cached_property
    def _starts(self) -> Array:
        sizes = [len(levels) for levels in self.levels.values()]
        return np.cumsum([len(self.groups), *sizes[:-1]])


def common_groups(stages: Iterable[Stage]) -> dict[str, set[str]]:
    """By rate, the groups that have it in all the stages. Only gaps over these can be compared."""
    stages = list(stages)
    return {
        name: set.intersection(*(set(comparable(stage.groups, name)) for stage in stages))
        for name in COMPARED
    }


def on_common_groups(stages: Mapping[str, Stage]) -> dict[str, Stage]:
    """The stages, with each gap and ratio taken over the same groups in all."""
    among = common_groups(stages.values())
    return {name: _compared(s.groups, s.columns, s.reference, among) for name, s in stages.items()}


def _compared(
    groups: dict[str, GroupRates],
    columns: dict[str, dict[str, GroupRates]],
    reference: str,
    among: Among,
) -> Stage:
    values = {name: comparable(groups, name, among.get(name)) for name in RATES}
    ranked = {name: sorted(each, key=each.__getitem__) for name, each in values.items()}
    ends = {name: Ends(r[0], r[-1]) if len(r) > 1 else None for name, r in ranked.items()}
    gaps = {name: gap(groups, name, among.get(name)) for name in RATES}
    pdr = values["pdr"]
    four_fifths = (
        min(pdr.values()) / max(pdr.values()) if ends["pdr"] and any(pdr.values()) else None
    )
    others = [group for group in pdr if group != reference and pdr.get(reference)]
    worst = min(others, key=pdr.__getitem__, default=None)
    impact = None if worst is None else pdr[worst] / pdr[reference]
    small = [group for group, each in groups.items() if each.pdr.value is None]
    return Stage(groups, columns, gaps, ends, four_fifths, impact, worst, reference, small)
