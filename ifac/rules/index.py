"""Finds the rules that match a row: an AND of one bit mask for each of its values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ifac.core.arrays import WORTH_MERGING, Array, for_each_row
from ifac.data.encoding.schema import Schema
from ifac.rules.rule import Rule

#: An explanation lists no more than this many rules, those of highest slift.
MOST_LISTED = 20
#: The masks end with one for each prediction, unfavourable then favourable, from this index on.
_PREDICTION_MASKS = -2


@dataclass(frozen=True)
class RuleIndex:
    """A model's rules, with the bit masks that match a row against all of them at once."""

    #: In the order in which explanations list them.
    rules: tuple[Rule, ...]
    #: For each item of each column, then for each prediction, the rules that allow it.
    masks: Array

    @classmethod
    def build(cls, rules: tuple[Rule, ...], schema: Schema) -> "RuleIndex":
        """Indexes rules that are already in the order in which explanations list them."""
        offsets = schema.offsets
        # One bit for each rule, padded to whole 64-bit words.
        bits = 64 * (len(rules) // 64 + 1)
        allows = np.zeros((offsets[-1] + len(schema.labels), bits), bool)
        for number, rule in enumerate(rules):
            allows[:_PREDICTION_MASKS, number] = True
            allows[_PREDICTION_MASKS + schema.labels.index(rule.prediction), number] = True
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
        matched = self.masks[_PREDICTION_MASKS + prediction]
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
