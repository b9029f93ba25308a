"""Chooses a candidate for each group: the lowest cost within the limits, by linear programming.

Final rates have fixed denominators, so a mix of a group's candidates has the mix of their rates.
The best mix over the grid is averaged into one candidate, and solved again on ever closer ones,
until the mix and its average are the same. A descent over whole candidates repairs the rounding.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from ifac.core.arrays import Array
from ifac.policy.parity_candidates import STEPS, Figures, Group

#: The cost of missing a limit by 1, where refusing everyone costs at most 1. So the program always
#: has a solution, and misses a limit on the gaps before it misses the coverage or the recall.
_GAP_PENALTY, _OTHER_PENALTY = 1e2, 1e4
#: Where the groups' grids have at most this many combinations, every one is tried too.
SMALL_GRID = 100_000
_PASSES = 4
#: In standard errors.
_GAP_MARGIN = 0.4


@dataclass(frozen=True)
class Problem:
    """The groups, and the limits on them. Counts are in rows."""

    groups: list[Group]
    #: By the position of each group in the gap: the standard error of its PDR, and of its FNR.
    in_pdr_gap: dict[int, float]
    in_fnr_gap: dict[int, float]
    max_pdr_gap: float
    max_fnr_gap: float
    #: The reference group's position, and the least PDR over its PDR; or None.
    impact: tuple[int, float] | None
    most_reviewed: float
    most_reviewed_by_group: list[float]
    least_approved_good: float

    def margin(self, error: float, limit: float) -> float:
        """How far inside a gap's limit to keep a rate, since new rows widen a gap of noisy ones."""
        return min(_GAP_MARGIN * error, limit / 5) if limit < 1 else 0.0

    def impact_margin(self, at: int) -> float:
        """The same for a group's PDR under the least impact ratio, which is often a legal line."""
        reference, ratio = self.impact or (at, 1)
        return 0.0 if at == reference else min(self.in_pdr_gap[at], 0.03, (1 - ratio) / 5)


@dataclass(frozen=True)
class Choice:
    """A candidate for each group, with what they reach under the worse of the two reviewers."""

    candidates: list[Array]
    #: For each row.
    cost: float
    pdr_gap: float
    fnr_gap: float
    impact_ratio: float
    #: What the missed limits add to the cost in the search; 0 if all are met.
    penalty: float


def choose(problem: Problem) -> Choice:
    """The best choice that was found. If it has a `penalty`, none met every limit."""
    groups = problem.groups
    grids = [g.grid(most) for g, most in zip(groups, problem.most_reviewed_by_group, strict=True)]
    centres, share = _best_mix(problem, grids), 2 / STEPS
    while share * max(group.size for group in groups) > 0.5:
        near = [g.around(centre, share * g.size) for g, centre in zip(groups, centres, strict=True)]
        centres, share = _best_mix(problem, near), share / 2.5
    starts = [[g.nearest(centre) for g, centre in zip(groups, centres, strict=True)]]
    if math.prod(map(len, grids)) <= SMALL_GRID:
        starts.append(_best_of_all(problem, grids))
    found = [_descend(problem, start, grids) for start in starts]
    unchanged = measure(problem, [group.unchanged for group in groups])
    return min(*found, unchanged, key=lambda choice: (choice.penalty, choice.cost))


def measure(problem: Problem, candidates: list[Array]) -> Choice:
    """What one candidate for each group gives."""
    figures = [g.figures(each[None]) for g, each in zip(problem.groups, candidates, strict=True)]
    return Choice(candidates, *(float(each[0]) for each in _outcomes(problem, figures)))


def _outcomes(problem: Problem, figures: list[Figures]) -> list[Array]:
    """The fields of `Choice` for many choices. A group has figures for each, or one for all."""
    groups = problem.groups
    rows, good = sum(g.size for g in groups), max(sum(g.good for g in groups), 1)
    pdrs = {at: figures[at].approved / groups[at].size for at in problem.in_pdr_gap}
    recalls = {at: figures[at].approved_good / groups[at].good for at in problem.in_fnr_gap}

    def excess(rates: dict[int, Array], errors: dict[int, float], limit: float) -> Array:
        return (
            _gap(rates, {at: problem.margin(error, limit) for at, error in errors.items()}) - limit
        )

    ratio, short = np.ones(1), np.zeros(1)
    if problem.impact:
        lowest, reference = reduce(np.minimum, pdrs.values()), pdrs[problem.impact[0]]
        ratio = np.where(reference > 0, lowest / np.maximum(reference, 1e-12), 1).min(axis=1)
        safely = reduce(np.minimum, (pdr - problem.impact_margin(at) for at, pdr in pdrs.items()))
        short = (problem.impact[1] * reference - safely).max(axis=1)
    gaps = (
        excess(pdrs, problem.in_pdr_gap, problem.max_pdr_gap),
        excess(recalls, problem.in_fnr_gap, problem.max_fnr_gap),
        short,
    )
    shares = zip(groups, figures, problem.most_reviewed_by_group, strict=True)
    others = (
        (sum(each.reviewed for each in figures) - problem.most_reviewed) / rows,
        (problem.least_approved_good - sum(each.approved_good[:, 0] for each in figures)) / good,
        *((each.reviewed - most) / group.size for group, each, most in shares),
    )
    over_gaps, over_others = (
        sum(np.where(x > 1e-9, x, 0) for x in each) for each in (gaps, others)
    )
    penalty = np.asarray(_GAP_PENALTY * over_gaps + _OTHER_PENALTY * over_others)
    return [
        np.asarray(sum(each.cost for each in figures)) / rows,
        _gap(pdrs, {}),
        _gap(recalls, {}),
        ratio,
        penalty,
    ]


def _gap(rates: dict[int, Array], margins: dict[int, float]) -> Array:
    if len(rates) < 2:
        return np.zeros(1)
    highest = reduce(np.maximum, (rate + margins.get(at, 0) for at, rate in rates.items()))
    lowest = reduce(np.minimum, (rate - margins.get(at, 0) for at, rate in rates.items()))
    return np.asarray((highest - lowest).max(axis=1))


def _best(problem: Problem, figures: list[Figures]) -> int:
    """The first of the choices that miss the limits least, and of these cost least."""
    cost, *_, penalty = _outcomes(problem, figures)
    return int(np.lexsort((cost.round(12), penalty.round(9)))[0])


def _best_of_all(problem: Problem, grids: list[Array]) -> list[Array]:
    places = np.indices([len(grid) for grid in grids]).reshape(len(grids), -1)
    every = zip(problem.groups, grids, places, strict=True)
    best = _best(problem, [group.figures(grid).take(own) for group, grid, own in every])
    return [grid[own[best]] for grid, own in zip(grids, places, strict=True)]


def _descend(problem: Problem, start: list[Array], grids: list[Array]) -> Choice:
    """Moves one group at a time to its best candidate, to repair what rounding has cost."""
    chosen = list(start)
    figures = [
        group.figures(each[None]) for group, each in zip(problem.groups, chosen, strict=True)
    ]
    for _ in range(_PASSES):
        before = np.array(chosen)
        for at, (group, grid) in enumerate(zip(problem.groups, grids, strict=True)):
            pool = np.vstack([chosen[at], *(group.around(chosen[at], n) for n in (1, 2, 4)), grid])
            figures[at] = group.figures(pool)
            best = _best(problem, figures)
            chosen[at], figures[at] = pool[best], figures[at].take(slice(best, best + 1))
        if (before == chosen).all():
            break
    return measure(problem, chosen)


class _Program:
    """A linear program in the making. Its first variables are the candidates' shares."""

    def __init__(self, costs: Array) -> None:
        self.costs = costs.tolist()
        self.lower: list[float] = []
        self.upper: list[float] = []
        self._entries: list[Array] = []

    def variable(self, cost: float = 0.0) -> Array:
        """Adds one, from 0 up, and returns its position in an array."""
        self.costs.append(cost)
        return np.array([len(self.costs) - 1])

    def require(
        self, *terms: tuple[Array, Array | float], low: float = -np.inf, high: float
    ) -> None:
        """Bounds a sum. Each term is some variables' positions, with their factors."""
        for places, factors in terms:
            self._entries.append(np.array(np.broadcast_arrays(len(self.lower), places, factors)))
        self.lower.append(low)
        self.upper.append(high)

    def solve(self) -> Array:
        """The values with the lowest cost."""
        rows, places, factors = np.hstack(self._entries)
        matrix = sparse.csr_array((factors, (rows.astype(np.int32), places.astype(np.int32))))
        constraints = LinearConstraint(matrix, self.lower, self.upper)
        found: Array = milp(self.costs, constraints=constraints, options={"presolve": False}).x
        return found


def _best_mix(problem: Problem, pools: list[Array]) -> list[Array]:
    """Each group's average candidate in the best mix of its pool.

    A mix keeps a further row or so inside each limit, which rounding its average may take.
    """
    groups = problem.groups
    figures = [group.figures(pool) for group, pool in zip(groups, pools, strict=True)]
    every, rows = Figures.join(figures), sum(group.size for group in groups)
    shares = np.arange(len(every))
    places = np.split(shares, np.cumsum([len(pool) for pool in pools])[:-1])
    # In rows, since the solver's tolerances are absolute.
    program = _Program(every.cost)

    def slack(penalty: float) -> tuple[Array, float]:
        return program.variable(penalty * rows), -1.0

    crowded = slack(_OTHER_PENALTY)
    for group, own, each, most in zip(
        groups, places, figures, problem.most_reviewed_by_group, strict=True
    ):
        program.require((own, 1.0), low=1, high=1)
        program.require(
            (own, each.reviewed / group.size), crowded, high=max(most - 1, 0) / group.size
        )
    budget = max(problem.most_reviewed - len(groups), 0)
    program.require((shares, every.reviewed / rows), slack(_OTHER_PENALTY), high=budget / rows)
    good = max(sum(group.good for group in groups), 1)
    least = min(problem.least_approved_good + len(groups) / 2, good)
    program.require(
        (shares, -every.approved_good[:, 0] / good), slack(_OTHER_PENALTY), high=-least / good
    )

    pdrs = {at: (figures[at].approved, groups[at].size) for at in problem.in_pdr_gap}
    recalls = {at: (figures[at].approved_good, groups[at].good) for at in problem.in_fnr_gap}
    for rates, errors, limit in (
        (pdrs, problem.in_pdr_gap, problem.max_pdr_gap),
        (recalls, problem.in_fnr_gap, problem.max_fnr_gap),
    ):
        if limit == 1 or len(rates) < 2:
            continue
        missed = slack(_GAP_PENALTY)
        for reviewer in range(2):
            # One more than the lowest rate, so that it can be below 0 by its margin.
            floor = program.variable()
            for at, (counts, size) in rates.items():
                rate = counts[:, reviewer] / size
                margin = min(problem.margin(errors[at], limit) + 0.5 / size, limit / 2)
                program.require((floor, 1.0), (places[at], -rate), high=1 - margin)
                program.require((places[at], rate), (floor, -1.0), missed, high=limit - margin - 1)
    if problem.impact and len(pdrs) > 1:
        (reference, ratio), missed = problem.impact, slack(_GAP_PENALTY)
        for at, reviewer in ((at, r) for at in pdrs if at != reference for r in range(2)):
            theirs, rate = (pdrs[each][0][:, reviewer] / pdrs[each][1] for each in (reference, at))
            margin = problem.impact_margin(at) + min(0.5 / groups[at].size, (1 - ratio) / 4)
            program.require(
                (places[reference], ratio * theirs), (places[at], -rate), missed, high=-margin
            )
    found = program.solve()
    return [found[own] @ pool for own, pool in zip(places, pools, strict=True)]
