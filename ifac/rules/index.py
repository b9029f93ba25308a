"""Finds the rules that match a row: an AND of one bit mask for each of its values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ifac.arrays import WORTH_MERGING, Array, for_each_row
from ifac.encoding.schema import Schema
from ifac.rules.rule import Rule

#: An explanation lists no more than this many rules, those of highest slift.
MOST_LISTED = 20


@dataclass(frozen=True)
class RuleIndex:
    #: In the order in which explanations list them.
    rules: tuple[Rule, ...]
    #: For each item of each column, then for each prediction, the rules that allow it.
    masks: Array

    @classmethod
    def build(cls, rules: tuple[Rule, ...], schema: Schema) -> "RuleIndex":
        offsets = schema.offsets
        allows = np.zeros((offsets[-1] + 2, 64 * (len(rules) // 64 + 1)), bool)
        for number, rule in enumerate(rules):
            allows[:-2, number] = True
            allows[schema.labels.index(rule.prediction) - 2, number] = True
            for name, level in (rule.group | rule.conditions).items():
                at = schema.names.index(name)
                column = schema.columns[at]
                item = column.missing if level is None else column.levels.index(level)
                allows[offsets[at] : offsets[at + 1], number] = np.arange(column.size) == item
        return cls(rules, np.packbits(allows, axis=1, bitorder="little").view("<u8"))

    def match(self, items: Array, prediction: Array) -> tuple[Array, Array]:
        """Whether each row is at risk, and the ids of its rules, joined by spaces.

        `items` are numbered in one run, by `Schema.offsets`.
        """
        matched = self.masks[prediction - 2]
        if len(items) < WORTH_MERGING:
            matched &= np.bitwise_and.reduce(self.masks[items], axis=1)
        else:
            for column in items.T:
                matched &= self.masks[column]
        return matched.any(axis=1), for_each_row(matched, self._ids, object)

    @cached_property
    def positions(self) -> Callable[[str], tuple[int, ...]]:
        """From ids as `match` joins them to positions in `rules`."""
        position = {rule.id: at for at, rule in enumerate(self.rules)}
        return lru_cache(4096)(lambda ids: tuple(position[each] for each in ids.split()))

    @cached_property
    def _ids(self) -> Callable[[bytes], str]:
        @lru_cache(4096)
        def ids(mask: bytes) -> str:
            bits = np.unpackbits(np.frombuffer(mask, np.uint8), bitorder="little")
            return " ".join(self.rules[at].id for at in np.flatnonzero(bits)[:MOST_LISTED])

        return ids
