"""Finds the rules that match a row: an AND of one bit mask for each of its values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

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

    #: The rules, in the order in which they apply or explanations list them.
    entries: tuple[Rule, ...]
    #: For each item of each column, then for each prediction, the rules that allow it.
    masks: Array
    #: None if a row gets every rule that matches it. Otherwise it gets the first, and this marks
    #: the entries that an expert has disabled, whose rows get none.
    exempt: Array | None = None

    @classmethod
    def build(
        cls, rules: tuple[Rule, ...], schema: Schema, exempt: Array | None = None
    ) -> RuleIndex:
        """Indexes rules that are already in order."""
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
        return cls(rules, np.packbits(allows, axis=1, bitorder="little").view("<u8"), exempt)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The entries that are in force."""
        return self.entries if self.exempt is None else tuple(compress(self.entries, ~self.exempt))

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
        ids = for_each_row(matched, self._ids, object)
        return ids.astype(bool), ids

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
            matches = np.flatnonzero(bits)[:MOST_LISTED]
            if self.exempt is not None:
                matches = matches[:1][~self.exempt[matches[:1]]]
            return " ".join(self.entries[at].id for at in matches)

        return ids
