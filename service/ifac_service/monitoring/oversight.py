"""Each reviewer's verdicts by group, against those of colleagues on like cases.

Cases are alike if they share the sensitive values, the reason, the recommendation and the band of
confidence. Within each such kind, a reviewer's refusals are set against everyone else's, and the
kinds are pooled as in the Cochran-Mantel-Haenszel test.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import numpy as np

from ifac.core.arrays import Array
from ifac.core.rates import LEAST_ROWS, UNDISCLOSED
from ifac_service.store import review_counts
from ifac_service.store.review_counts import Counted
from ifac_service.store.store import Store

#: The calendar months that count, unless an admin asks for others.
MONTHS = 3
#: A flag needs the verdicts to be `LIKELIER` times as likely with this much more refusal as with
#: none. That is Wald's sequential test, which allows for looking again and again.
BIAS, LIKELIER = 0.3, 1500
#: How far a reviewer's strictness is taken to lie from colleagues', until the verdicts show more.
STRICTNESS = 0.02


@dataclass(frozen=True)
class Figures:
    """One reviewer's verdicts on the people of one group, or on everyone."""

    verdicts: int
    refusals: int
    #: The verdicts on a case with a recommendation, and those that went against it.
    advised: int
    departures: int
    #: The mean time from an abstention to this reviewer's verdict, in seconds.
    turnaround: float | None
    #: How much more often the reviewer refused than colleagues did, on like cases. It is None, as
    #: is the next, unless `LEAST_ROWS` of the cases have a like one that a colleague decided.
    excess: float | None
    colleagues_departures: float | None
    #: Whether the excess is large and evident.
    stricter: bool
    #: Whether it is so beyond the reviewer's strictness with everyone else.
    flagged: bool


@dataclass(frozen=True)
class Reviewer:
    """The figures for all of a reviewer's verdicts, and by group."""

    name: str
    overall: Figures
    #: For each sensitive value, then for each intersection.
    groups: dict[str, Figures]

    @property
    def flagged(self) -> list[str]:
        """The groups that this reviewer evidently refuses more often than colleagues do."""
        return [name for name, figures in self.groups.items() if figures.flagged]


def reviewers(store: Store, months: int = MONTHS) -> list[Reviewer]:
    """For this calendar month and the ones before it, so many in all."""
    first = review_counts.month_of(datetime.now(UTC)) - months + 1
    return compare(review_counts.since(store, first))


def compare(counts: Sequence[Counted]) -> list[Reviewer]:
    """The reviewers, with the flagged ones first."""
    names = _numbered(each.reviewer for each in counts)
    kinds = _numbered((each.stated, each.recommended, each.kind) for each in counts)
    table = np.zeros((4, len(names), len(kinds)))
    for each in counts:
        kind = kinds[each.stated, each.recommended, each.kind]
        table[:, names[each.reviewer], kind] += each[-4:]
    terms = _terms(table, np.array([recommended for _, recommended, _ in kinds]))
    groups, members = _groups([stated for stated, _, _ in kinds])
    found = []
    for name, own in zip(names, terms, strict=True):
        total = own.sum(axis=1)
        by_group = zip(groups, members @ own.T, strict=True)
        figures = {group: _figures(sums, total - sums) for group, sums in by_group if sums[0]}
        found.append(Reviewer(name, _figures(total, None), figures))
    return sorted(found, key=lambda reviewer: not reviewer.flagged)


def _numbered[Key: (str, tuple[str, int, int])](keys: Iterable[Key]) -> dict[Key, int]:
    return {key: at for at, key in enumerate(sorted(set(keys)))}


def _groups(stated: Sequence[str]) -> tuple[list[str], Array]:
    """Every sensitive value and intersection, and which kinds of case each one holds."""
    named = {}
    for text in sorted(set(stated)):
        values = [f"{column}={value}" for column, value in msgspec.json.decode(text).items()]
        named[text] = [*values, ",".join(values) or UNDISCLOSED]
    values = sorted({name for names in named.values() for name in names[:-1]})
    groups = list(dict.fromkeys([*values, *(names[-1] for names in named.values())]))
    members = [[group in named[text] for text in stated] for group in groups]
    return groups, np.array(members, float)


def _terms(table: Array, recommended: Array) -> Array:
    """By reviewer, term and kind of case: what `_figures` needs the sums of."""
    verdicts, refusals, waits, seconds = table
    everyone, all_refusals = verdicts.sum(axis=0), refusals.sum(axis=0)
    others = everyone - verdicts
    theirs = (all_refusals - refusals) / np.maximum(others, 1)
    compared = verdicts * (others > 0)
    advised = recommended >= 0
    departures = np.where(recommended == 1, refusals, verdicts - refusals) * advised
    expected = np.where(recommended == 1, theirs, 1 - theirs) * compared * advised
    weight = verdicts * others / everyone
    excess = weight * (refusals / np.maximum(verdicts, 1) - theirs)
    # Pulled towards a half, so that a kind with few cases never looks certain.
    pooled = (all_refusals + 1) / (everyone + 2)
    plain = verdicts, refusals, verdicts * advised, departures, waits, seconds
    against = compared, compared * advised, expected
    return np.stack([*plain, *against, weight, excess, weight * pooled * (1 - pooled)], axis=1)


def _figures(sums: Array, rest: Array | None) -> Figures:
    """`rest` holds the same sums for the reviewer's other cases."""
    verdicts, refusals, advised, departures, waits, seconds, compared, like, expected = sums[:-3]
    counts = round(verdicts), round(refusals), round(advised), round(departures)
    turnaround = float(seconds / waits) if waits else None
    if compared < LEAST_ROWS:
        return Figures(*counts, turnaround, None, None, False, False)
    excess, variance = _excess(sums)
    stricter = _evident(excess, variance)
    beyond = rest is not None and _evident(*_less_strictness(excess, variance, rest))
    flagged = beyond and excess >= BIAS / 2
    theirs = float(expected / like) if like >= LEAST_ROWS else None
    return Figures(*counts, turnaround, excess, theirs, stricter, flagged)


def _excess(sums: Array) -> tuple[float, float]:
    """The difference in the rate of refusal, and its variance for a reviewer like the others."""
    weight, excess, variance = sums[-3:].tolist()
    return (excess / weight, variance / weight**2) if weight > 1e-6 else (0.0, 1e6)


def _less_strictness(excess: float, variance: float, rest: Array) -> tuple[float, float]:
    """Takes off the excess on everyone else, as far as that is more than noise."""
    elsewhere, noise = _excess(rest)
    spread = max(STRICTNESS**2, elsewhere**2 - 4 * noise)
    trust = spread / (spread + noise)
    return excess - trust * elsewhere, variance + trust * noise


def _evident(excess: float, variance: float) -> bool:
    return BIAS * (excess - BIAS / 2) >= variance * math.log(LIKELIER)
