"""`parity` bounds final rates, whether reviewers follow it or are right."""

import itertools
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pytest

from harness.applicants import SPEC, applicants, fitted
from ifac import load
from ifac.core.spec import PolicySpec, parse_spec
from ifac.data.splitting import split
from ifac.policy.calibration import CalibrationData
from ifac.policy.parity import UnmetLimits, _smoothed, state_problem
from ifac.policy.parity_search import choose
from ifac.policy.thresholds import Parity, Policy
from ifac.workflows.fit import fit
from ifac.workflows.study import study
from tests.ifac.tables import assert_same, random_table

PARITY = {"kind": "parity", "coverage": 0.95, "max_pdr_gap": 0.05, "max_fnr_gap": 1}
EXTERNAL = {"kind": "external", "score_column": "score"}


@pytest.fixture(scope="module")
def parity():
    return fitted(applicants(12_000), policy=PARITY)


def finals(frame, scored):
    """Each group's PDR and recall under each reviewer, without the library's own rates."""
    for verdict in (scored.recommendation, frame.loan):
        rows = frame.assign(yes=scored.decision.fillna(verdict) == "granted")
        yield [r.groupby(["sex", "race"]).yes.mean() for r in (rows, rows[rows.loan == "granted"])]


@pytest.mark.parametrize(
    "limit",
    [{"max_pdr_gap": 0.05}, {"max_fnr_gap": 0.05}, {"min_impact_ratio": 0.8}],
    ids=lambda limit: next(iter(limit)),
)
def test_a_limit_holds_on_the_fitted_rows_and_nearly_on_new_ones(limit):
    frame = applicants(12_000)
    model = fitted(frame, model=EXTERNAL, policy=PARITY | {"max_pdr_gap": 1} | limit)
    assert model.policy.parity.binding == tuple(limit)
    for rows, noise in ((frame, 0), (applicants(40_000, seed=1), 0.035)):
        scored = model.decide(rows)
        good = rows.loan == "granted"
        assert (scored.action == "abstain").mean() <= 0.05 + noise / 5
        followed = scored.decision.fillna(scored.recommendation)
        recall, base = ((each[good] == "granted").mean() for each in (followed, scored.prediction))
        assert recall >= base - noise
        for pdr, recalls in finals(rows, scored):
            assert np.ptp(pdr) <= limit.get("max_pdr_gap", 1) + noise
            assert np.ptp(recalls) <= limit.get("max_fnr_gap", 1) + noise
            assert pdr.min() / pdr["Male", "White"] >= limit.get("min_impact_ratio", 0) - noise


def test_a_decision_follows_the_group_s_cutoff_and_says_so(parity, tmp_path):
    frame = applicants(3000, seed=1)
    scored = parity.decide(frame)
    flips = scored[scored.action == "flip"]
    assert set(flips.reason) == {"group_cutoff"} and set(flips.decision) == {"granted", "refused"}
    assert (flips.decision != flips.prediction).all()
    for at in [*flips.index[:20], *scored.index[scored.action == "abstain"][:20]]:
        answer, row = parity.explain(frame.loc[at]), frame.loc[at]
        group = f"sex={row.sex},race={row.race}"
        own = parity.policy.parity.cutoffs[parity.schema.groups.index(group)]
        explanation = answer["explanation"]
        test = explanation["situation_test"]
        lifted = test and test["score"] is not None and test["score"] > 0
        score = test["as_reference"] if lifted else answer["base"]["probability"]
        assert explanation["threshold"] == own.cutoff
        assert ((answer["decision"] or answer["recommendation"]) == "granted") == (
            score > own.cutoff
        )
        assert (answer["action"] == "abstain") == (own.low < score <= own.high)
        assert re.search(
            f"cut-off for {group} is .*%, which keeps .*PDR. within 0.05", explanation["summary"]
        )
    parity.save(tmp_path / "model")
    assert_same(load(tmp_path / "model").decide(frame), scored)


@pytest.mark.parametrize("restriction", [{"flips": False}, {"max_flip_confidence": 0.6}])
def test_changes_that_may_not_be_flipped_go_to_review_or_the_fit_is_refused(restriction):
    frame, policy = applicants(), PARITY | restriction | {"max_group_abstention": 0.12}
    with pytest.raises(UnmetLimits, match=r"it can meet: .*policy.max_pdr_gap = 0") as caught:
        fitted(frame, model=EXTERNAL, policy=policy)
    assert pickle.loads(pickle.dumps(caught.value)).nearest == caught.value.nearest
    policy |= caught.value.nearest
    # Unless they may be flipped, the unfair rows alone take more than the budget.
    assert (policy["coverage"] < 0.95) == ("flips" in restriction)
    scored = fitted(frame, model=EXTERNAL, policy=policy).decide(frame)
    confidence = np.maximum(scored.probability, 1 - scored.probability)
    assert (confidence[scored.action == "flip"] < restriction.get("max_flip_confidence", 0)).all()
    reviewed = scored.action == "abstain"
    assert 0 < reviewed.mean() <= 1 - policy["coverage"] + 1e-9
    assert reviewed.groupby([frame.sex, frame.race]).mean().max() <= policy["max_group_abstention"]
    for pdr, _ in finals(frame, scored):
        assert np.ptp(pdr) <= caught.value.nearest["max_pdr_gap"] + 0.005


def test_a_higher_cutoff_makes_it_approve_fewer():
    frame = applicants()
    models = (
        fitted(frame, model=EXTERNAL | {"cutoff": each}, policy=PARITY) for each in (0.5, 0.8)
    )
    lenient, strict = ((model.decide(frame).decision == "granted").mean() for model in models)
    assert strict < lenient - 0.15


def test_with_labels_for_the_approved_only_it_bounds_the_pdr_alone():
    frame = applicants()
    hidden = frame.assign(loan=frame.loan.where((frame.score > 0.5) | (frame.index % 50 == 0)))
    model, notes = fit(
        hidden, parse_spec(SPEC | {"model": EXTERNAL, "policy": PARITY | {"max_fnr_gap": 0}})
    )
    assert "only its limits on the PDR" in " ".join(notes) and model.baseline.price.from_scores
    scored = model.decide(frame)
    (pdr, _), _ = finals(frame, scored)
    assert np.ptp(pdr) <= 0.05 and 0.3 < pdr.mean() < 0.7


def test_undisclosed_rows_and_small_groups_keep_the_model_s_cutoff():
    frame = applicants()
    frame.loc[:9, "race"], frame.loc[10:400, "sex"] = "Sami", None
    model, notes = fit(frame, parse_spec(SPEC | {"policy": PARITY}))
    assert "race=Sami; undisclosed" in " ".join(notes)
    for group, own in zip(model.schema.groups, model.policy.parity.cutoffs, strict=True):
        assert (own.cutoff == 0.5) == ("Sami" in group or group in ("undisclosed", "unseen"))


def test_the_price_is_that_of_the_decisions():
    frame = applicants()
    model = fitted(frame, model=EXTERNAL | {"cutoff": 0.7}, policy=PARITY)
    scored, price = model.decide(frame), model.baseline.price

    def cost(decision):
        return np.where(decision == frame.loan, 0, np.where(decision == "granted", 0.7, 0.3)).mean()

    verdicts = scored.recommendation, frame.loan
    expected = [cost(scored.prediction), *(cost(scored.decision.fillna(each)) for each in verdicts)]
    assert [price.base_cost, price.followed_cost, price.right_cost] == pytest.approx(
        expected, abs=1e-6
    )
    flips = scored.decision[scored.action == "flip"].value_counts()
    assert (price.flipped_to_favourable, price.flipped_to_unfavourable) == (
        flips.granted,
        flips.refused,
    )


@pytest.mark.parametrize("seed", range(12))
def test_with_default_settings_it_meets_its_limits_or_says_that_scores_are_tied(seed):
    frame, spec = random_table(seed, method=["paper", "matched"][seed % 2])
    model, notes = fit(frame, parse_spec(spec | {"policy": {"kind": "parity"}}))
    gap = model.baseline.stages(model.schema.grouping)["final"].gaps["pdr"]
    assert gap <= 0.105 or "equal scores" in " ".join(notes)


def small_problem(seed, groups, coverage, flips):
    frame = applicants(90 * groups, seed)
    frame["sex"] = np.where(
        frame.sex == "Male", "Male", np.where(frame.index % 2 * (groups - 2), "Other", "Female")
    )
    frame["score"] = frame.score.round(1 + seed % 2).clip(0.01, 0.99)
    stated = SPEC | {"sensitive": ["sex"], "reference": {"sex": "Male"}, "model": EXTERNAL}
    spec = parse_spec(stated | {"situation_test": {"k": 5}})
    findings = study(split(frame, spec), spec)
    data = CalibrationData(
        findings.checked, findings.labels, None, findings.checks.schema.groups, True
    )
    keys = {"max_pdr_gap": 0.15, "max_fnr_gap": 0.2, "max_flip_confidence": flips}
    known = SimpleNamespace(**vars(data), smoothed=_smoothed(data.checked, data.labels))
    return known, *state_problem(data, PolicySpec(kind="parity", coverage=coverage, **keys), [])


def by_hand(data, group, cutoff, cap):
    """The cost, the reviews, the favourable labels found, and two PDRs and two recalls."""
    own = data.checked.group == group
    smoothed, good = data.smoothed[own], data.labels[own] == 1
    policy = Policy((), parity=Parity((cutoff,) * len(data.groups), cap, True, ()))
    rows = policy.apply(data.checked.take(own))
    reviewed, followed = rows.decision < 0, rows.followed == 1
    right = np.where(reviewed, good, followed)
    errors = np.where(followed, 1 - smoothed, smoothed)
    rates = [each[among].mean() for among in (slice(None), good) for each in (followed, right)]
    return (
        (errors.sum() + errors[~reviewed].sum()) / 4,
        reviewed.sum(),
        followed[good].sum(),
        *rates,
    )


def within_limits(problem, chosen):
    _, reviewed, found, *rates = zip(*chosen, strict=True)
    limits = [(problem.in_pdr_gap, problem.max_pdr_gap)] * 2 + [
        (problem.in_fnr_gap, problem.max_fnr_gap)
    ] * 2
    for values, (errors, limit) in zip(rates, limits, strict=True):
        margins = [(values[at], problem.margin(error, limit)) for at, error in errors.items()]
        if (
            margins[1:]
            and max(v + m for v, m in margins) - min(v - m for v, m in margins) > limit + 1e-9
        ):
            return False
    each_fits = all(
        n <= most for n, most in zip(reviewed, problem.most_reviewed_by_group, strict=True)
    )
    return (
        each_fits
        and sum(reviewed) <= problem.most_reviewed
        and sum(found) >= problem.least_approved_good
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("groups", "coverage"), [(2, 1), (2, 0.9), (3, 1)])
def test_brute_force_finds_nothing_better_on_the_same_grid(seed, groups, coverage):
    cap = [None, 0.9][seed // 2]
    data, problem, members = small_problem(seed, groups, coverage, cap)
    grids = [
        g.grid(most) for g, most in zip(problem.groups, problem.most_reviewed_by_group, strict=True)
    ]
    # Each candidate alone, as the policy decides its rows, with no running sums.
    every = [
        [by_hand(data, places[0], group.cutoff(each), cap) for each in grid]
        for group, grid, places in zip(problem.groups, grids, members, strict=True)
    ]
    costs = (
        sum(each[0] for each in chosen)
        for chosen in itertools.product(*every)
        if within_limits(problem, chosen)
    )
    best, ours = min(costs, default=None), choose(problem)
    found = [
        by_hand(data, places[0], g.cutoff(c), cap)
        for g, c, places in zip(problem.groups, ours.candidates, members, strict=True)
    ]
    assert best is not None or cap
    assert best is None or (
        within_limits(problem, found) and sum(each[0] for each in found) <= best + 1e-9
    )
