"""Counts who is decided differently by an old and a new model, in fixed memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from ifac.core import jackknife
from ifac.core.arrays import Array
from ifac.core.errors import IfacError
from ifac.core.rates import Estimate
from ifac.model.model import Model
from ifac.policy.thresholds import Decisions
from ifac.rules.rule import Rule
from ifac.workflows.group_sums import Groups, GroupSums
from ifac.workflows.membership import Grouper, Keys

#: What a person can get at once, with its `Decisions.decision`.
STATES = {"approved": 1, "refused": 0, "reviewed": -1}
MOVES = {f"{old}_to_{new}": (STATES[old], STATES[new]) for old, new in permutations(STATES, 2)}


@dataclass(frozen=True)
class Pairs:
    """A chunk of people, each with the old model's decision and the new one's."""

    #: Their sensitive values, and their keys for demographics.
    frame: pd.DataFrame
    keys: Keys
    old: Decisions
    new: Decisions
    #: The rows besides these that a model could not be given, and the cause for one of them.
    skipped: int = 0
    cause: str | None = None


@dataclass(frozen=True)
class Change:
    """A figure under each model. The interval of `change` is paired, as the people are the same."""

    old: float | None
    new: float | None
    change: Estimate


@dataclass(frozen=True)
class GroupChange:
    """What changes for one group. Its ratio is against the reference of the same columns."""

    rows: int
    changed: int
    #: By the names in `MOVES`.
    moves: dict[str, int]
    #: Of final decisions, if reviewers follow the recommendation.
    pdr: Change
    impact_ratio: Change
    #: The share that goes to review.
    reviewed: Change


@dataclass(frozen=True)
class Changes:
    """All that differs. `ifac compare --json` prints it as it stands."""

    conclusion: list[str]
    #: The versions. A log can have several old ones, of which the latest comes first.
    old: list[str]
    new: str
    #: The people compared, and those of them whose action or decision differs.
    rows: int
    changed: int
    skipped: int
    #: Why one of the skipped rows could not be compared.
    cause: str | None
    moves: dict[str, int]
    #: The people who go to review under `old` and under `new`.
    reviewed: dict[str, int]
    columns: dict[str, dict[str, GroupChange]]
    groups: dict[str, GroupChange]
    #: The columns whose figures are estimated from probabilities.
    probable: list[str]
    rules_gained: list[Rule]
    rules_lost: list[Rule]


def count_changes(
    chunks: Iterable[Pairs], grouper: Grouper, old: Sequence[Model], new: Model
) -> Changes:
    """Rules are held against the first of the `old` models. It has no conclusion yet."""
    sums, totals, skipped, cause = GroupSums(grouper), dict[str, int](), 0, None
    for pairs in chunks:
        skipped, cause = skipped + pairs.skipped, cause or pairs.cause
        if len(pairs.frame):
            figures = _figures(pairs.old, pairs.new)
            sums.add(grouper(pairs.frame, pairs.keys), figures)
            totals = {name: totals.get(name, 0) + int(each.sum()) for name, each in figures.items()}
    if not totals:
        raise IfacError(f"no row can be compared: {cause}" if cause else "there are no rows")
    grouper.refuse_no_match()
    found = [_by_group(groups) for groups in sums.finish()]
    before, after = ({rule.id for rule in model.rules} for model in (old[0], new))
    return Changes(
        conclusion=[],
        old=[model.version for model in old],
        new=new.version,
        rows=grouper.people,
        changed=totals["changed"],
        skipped=skipped,
        cause=cause,
        moves={name: totals[name] for name in MOVES},
        reviewed={side: totals[f"{side} reviewed"] for side in ("old", "new")},
        columns=dict(zip(grouper.spec.sensitive, found, strict=False)),
        groups=found[-1] if len(found) > 1 else {},
        probable=list(grouper.probable),
        rules_gained=[rule for rule in new.rules if rule.id not in before],
        rules_lost=[rule for rule in old[0].rules if rule.id not in after],
    )


def refuse_other_labels(old: Model, new: Model) -> None:
    """Raises `IfacError` if what one model calls favourable, the other calls unfavourable."""
    if (
        old.schema.label_spellings.find(new.schema.labels[1]) == 0
        and old.spec.target == new.spec.target
    ):
        raise IfacError(
            f"{new.schema.labels[1]!r} is the favourable label of {new.version}, and the "
            f"unfavourable one of {old.version}"
        )


def _figures(old: Decisions, new: Decisions) -> dict[str, Array]:
    before, after = old.decision, new.decision
    figures = {name: (before == a) & (after == b) for name, (a, b) in MOVES.items()}
    figures["changed"] = (before != after) | (old.flipped != new.flipped)
    for side, decisions in (("old", old), ("new", new)):
        figures[f"{side} approved"] = decisions.followed == 1
        figures[f"{side} decided"] = decisions.followed >= 0
        figures[f"{side} reviewed"] = decisions.decision < 0
    return figures


def _by_group(groups: Groups) -> dict[str, GroupChange]:
    sides = ("old", "new")
    rates = [groups.share(f"{side} approved", f"{side} decided") for side in sides]
    enough = groups.enough("old decided") & groups.enough("new decided")
    comparable = groups.comparable("old decided") & groups.comparable("new decided")
    pdr = _changes(rates, enough, 1)
    ratios = _changes(list(map(groups.over_reference, rates)), comparable, np.inf)
    loads = [groups.share(f"{side} reviewed", "rows") for side in sides]
    reviewed = _changes(loads, groups.enough("rows"), 1)
    counts = {
        name: sums[0].round().clip(min=0).astype(int).tolist() for name, sums in groups.sums.items()
    }
    return {
        name: GroupChange(
            counts["rows"][at],
            counts["changed"][at],
            {move: counts[move][at] for move in MOVES},
            pdr[at],
            ratios[at],
            reviewed[at],
        )
        for at, name in enumerate(groups.names)
    }


def _changes(figures: list[Array], defined: Array, highest: float) -> list[Change]:
    """From the replicates of a figure under the old model and under the new."""
    old, new = (jackknife.estimates(each, defined, 0, highest) for each in figures)
    with np.errstate(invalid="ignore"):
        changes = jackknife.estimates(figures[1] - figures[0], defined)
    return [Change(a.value, b.value, c) for a, b, c in zip(old, new, changes, strict=True)]
