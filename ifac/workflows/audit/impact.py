"""Each group's rates against the reference group's, from the sums over all rows."""

from dataclasses import replace

import numpy as np
from scipy.stats import fisher_exact, norm

from ifac.core import jackknife
from ifac.core.arrays import Array
from ifac.core.rates import (
    FEW_REFUSALS,
    FEW_ROWS,
    Estimate,
    GroupRates,
    Outcomes,
    Rate,
    difference,
    group_rates,
    has_fair_sample,
    rate,
    ratio,
)
from ifac.workflows.audit.people import Received
from ifac.workflows.audit.results import Calibration, GroupAudit, Oversight
from ifac.workflows.group_sums import Groups

_LABELS = (0, 1, -1)


def figures_to_sum(received: Received) -> dict[str, Array]:
    """For each person, what `audit_groups` needs the sums of."""
    final, label, verdict = received.final, received.label, received.verdict
    scored, score = ~np.isnan(received.probability), np.nan_to_num(received.probability)
    labelled = label >= 0
    shown = np.where(received.automated >= 0, received.automated, received.prediction)
    return {
        **{f"{d} {y}": (final == d) & (label == y) for d in _LABELS for y in _LABELS},
        "scored": scored,
        "score": score,
        "square": score**2,
        "checked": scored & labelled,
        "checked good": scored & (label == 1),
        "checked score": score * labelled,
        "approved and checked": scored & labelled & (final == 1),
        "approved score": score * (labelled & (final == 1)),
        "base approved": received.prediction == 1,
        "judged": (verdict >= 0) & (shown >= 0),
        "overridden up": (verdict == 1) & (shown == 0),
        "overridden down": (verdict == 0) & (shown == 1),
    }


def audit_groups(groups: Groups, *, logged: bool) -> dict[str, GroupAudit]:
    """All figures but those that control for features. A `logged` group also gets `Oversight`."""
    groups = _with_totals(groups)
    pdr = _rates(groups, "approved", "decided")
    impact, differences = _ratios(groups, "approved", "decided"), _differences(groups)
    p_values, scores, errors = _p_values(groups), _score_differences(groups), _error_rates(groups)
    observed = _rates(groups, "checked good", "checked")
    expected = groups.share("checked score", "checked")[0].clip(0, 1).tolist()
    with np.errstate(divide="ignore", invalid="ignore"):
        weighted = groups.over_reference(groups.weighted["approved"] / groups.weighted["decided"])
    oversight = _oversight(groups) if logged else [None] * len(pdr)
    return {
        name: GroupAudit(
            rows=round(groups.sums["rows"][0, at]),
            pdr=pdr[at],
            pdr_difference=differences[at],
            impact_ratio=impact[at],
            p_value=None if differences[at].value is None else p_values[at],
            score_difference=scores[at],
            fnr=errors[at].fnr,
            fpr=errors[at].fpr,
            bad_among_approved=errors[at].bad_among_approved,
            expected_bad=errors[at].expected_bad,
            calibration=Calibration(
                observed[at], None if observed[at].value is None else expected[at]
            ),
            weighted_impact_ratio=(
                None if groups.exact or impact[at].value is None else float(weighted[at])
            ),
            oversight=oversight[at],
        )
        for at, name in enumerate(groups.names)
    }


def _with_totals(groups: Groups) -> Groups:
    def totals(sums: dict[str, Array]) -> dict[str, Array]:
        refused, approved, undecided = (sum(sums[f"{d} {y}"] for y in _LABELS) for d in _LABELS)
        more = {
            "approved": approved,
            "decided": approved + refused,
            "undecided": undecided,
            "good": sums["0 1"] + sums["1 1"],
            "bad": sums["0 0"] + sums["1 0"],
            "approved and labelled": sums["1 0"] + sums["1 1"],
        }
        return sums | {name: np.asarray(each) for name, each in more.items()}

    return replace(groups, sums=totals(groups.sums), weighted=totals(groups.weighted))


def _rates(groups: Groups, part: str, whole: str) -> list[Rate]:
    hits, cases = (
        groups.sums[name][0].round().clip(min=0).astype(int).tolist() for name in (part, whole)
    )
    if groups.exact:
        return list(map(rate, hits, cases, strict=True))
    found = jackknife.estimates(groups.share(part, whole), groups.enough(whole), 0, 1)
    return [
        Rate(count, each.value, each.lower, each.upper, FEW_ROWS if each.value is None else None)
        for count, each in zip(cases, found, strict=True)
    ]


def _ratios(groups: Groups, part: str, whole: str) -> list[Estimate]:
    if groups.exact and groups.reference is not None:
        rates, reference = _rates(groups, part, whole), groups.reference
        return [ratio(own, rates[reference], at == reference) for at, own in enumerate(rates)]
    ratios = groups.over_reference(groups.share(part, whole))
    return jackknife.estimates(ratios, groups.comparable(whole), low=0)


def _differences(groups: Groups) -> list[Estimate]:
    if groups.exact and groups.reference is not None:
        rates = _rates(groups, "approved", "decided")
        found = [difference(own, rates[groups.reference]) for own in rates]
        if found[groups.reference].value is not None:
            found[groups.reference] = Estimate(0.0, 0.0, 0.0)
        return found
    return jackknife.estimates(_gaps(groups), groups.comparable("decided"), -1, 1)


def _gaps(groups: Groups) -> Array:
    pdr = groups.share("approved", "decided")
    gaps: Array = pdr - groups.of_reference(pdr)
    return gaps


def _p_values(groups: Groups) -> list[float]:
    if groups.exact and groups.reference is not None:
        approved, decided = (groups.sums[name][0].astype(int) for name in ("approved", "decided"))
        table = np.c_[approved, decided - approved]
        return [float(fisher_exact([own, table[groups.reference]]).pvalue) for own in table]
    gaps = _gaps(groups)
    p_values: list[float] = (
        2 * norm.sf(abs(gaps[0]) / (jackknife.standard_error(gaps) + 1e-12))
    ).tolist()
    return p_values


def _score_differences(groups: Groups) -> list[Estimate]:
    count, mean = groups.sums["scored"], groups.share("score", "scored")
    squares = groups.sums["square"] - count * mean**2
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = (squares + groups.of_reference(squares)) / (count + groups.of_reference(count) - 2)
        # Where all scores are the same, what is left of the variance is rounding.
        spread = np.sqrt(np.where(pooled > 1e-12, pooled, np.nan))
        differences = (mean - groups.of_reference(mean)) / spread
    return jackknife.estimates(differences, groups.comparable("scored"))


def _error_rates(groups: Groups) -> list[GroupRates]:
    """Only the fields that need labels are to be read."""
    cells = [[groups.sums[f"{d} {y}"][0] for y in _LABELS] for d in _LABELS]
    tallies = np.array(cells).transpose(2, 0, 1).round().clip(min=0).astype(int)
    mean_score = groups.share("approved score", "approved and checked")[0].clip(0, 1)
    outcomes = Outcomes(tallies, tallies.sum(axis=2), mean_score * tallies[:, 1, :2].sum(axis=1))
    by_name = group_rates(groups.names, tallies, outcomes)
    nothing = GroupRates(*[Rate(0, reason=FEW_ROWS)] * 5, None)  # type: ignore[arg-type, call-arg]
    found = [by_name.get(name, nothing) for name in groups.names]
    if groups.exact:
        return found
    fnr, fpr = _rates(groups, "0 1", "good"), _rates(groups, "1 0", "bad")
    if tallies[:, :2, :2].any() and not has_fair_sample(tallies.sum(axis=0)):
        fnr, fpr = ([Rate(r.cases, reason=FEW_REFUSALS) for r in each] for each in (fnr, fpr))
    bad = _rates(groups, "1 0", "approved and labelled")
    return [
        replace(each, fnr=fnr[at], fpr=fpr[at], bad_among_approved=bad[at])
        for at, each in enumerate(found)
    ]


def _oversight(groups: Groups) -> list[Oversight]:
    return list(
        map(
            Oversight,
            _rates(groups, "base approved", "scored"),
            _ratios(groups, "base approved", "scored"),
            _rates(groups, "undecided", "rows"),
            _rates(groups, "overridden up", "judged"),
            _rates(groups, "overridden down", "judged"),
            strict=True,
        )
    )
