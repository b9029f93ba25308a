import pytest

from harness.reviewers import team
from ifac_service.monitoring.oversight import compare
from ifac_service.store.review_counts import Counted
from loadtests.oversight import ever_flagged

BLACK, WHITE = '{"race":"Black"}', '{"race":"White"}'


def test_a_reviewer_who_refuses_a_group_30_points_more_is_flagged_within_100_cases():
    flagged = [ever_flagged(team(seed, 4, 100, bias=0.3)) for seed in range(100)]
    assert sum("r0" in names for names in flagged) >= 90
    assert sum(len(names - {"r0"}) for names in flagged) <= 4


def test_at_most_one_in_a_hundred_fair_reviewers_is_flagged():
    assert sum(len(ever_flagged(team(seed, 4, 200))) for seed in range(100)) <= 5


def test_one_who_is_strict_with_everyone_is_told_apart():
    last_looks = ([*team(seed, 4, 150, strictness=0.3)][-1] for seed in range(20))
    strict = [each for counts in last_looks for each in compare(counts) if each.name == "r0"]
    assert all(each.overall.stricter and not each.flagged for each in strict)


def test_harder_cases_are_not_held_against_a_reviewer():
    counts = [
        Counted("a", BLACK, 0, 30, 200, 180, 200, 2000),
        Counted("a", BLACK, 1, 20, 10, 1, 0, 0),
        Counted("a", WHITE, -1, 40, 50, 5, 0, 0),
        Counted("b", BLACK, 0, 30, 40, 36, 0, 0),
        Counted("b", BLACK, 1, 20, 200, 20, 0, 0),
    ]
    a, _ = compare(counts)
    own = a.groups["race=Black"]
    assert (own.verdicts, own.refusals, own.departures, own.turnaround) == (210, 181, 21, 10)
    assert (own.excess, own.colleagues_departures) == pytest.approx((0, 0.1))
    assert (a.groups["race=White"].excess, a.overall.advised, a.flagged) == (None, 210, [])
    assert compare([]) == []
