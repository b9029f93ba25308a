import pytest

from ifac.data.level_order import in_order


@pytest.mark.parametrize(
    "levels",
    [
        ["<25k", "25k-60k", "60-100k", ">1m"],
        ["<10%", "10%-<40%", "40", "41", "50%-60%", ">60%"],
        ["0-30", "30-50", "50<="],
        ["Less than 2", "2 - 9", "Greater than 9"],
        ["Under $5,000", "$5,000 to $24,999", "$25,000 to $100,000", "$100,001 and over"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["(-inf, -5]", "(-5, 0.5]", "(0.5, 10]", "(10, inf]"],
        ["up to 0,5", "0,5–1,5", "1,5 or more"],
        ["under 30", "30-39", "over 39"],
        ["Low", "Medium", "High"],
    ],
)
def test_bands_and_scales_go_from_lowest_to_highest(levels):
    assert in_order(levels[::-1]) == in_order(sorted(levels)) == levels


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3"],
        ["A1", "B2", "C3"],
        ["<5", "5-9", "Other"],
        ["9-1", "8-2", "7-3"],
        ["<5", ">5"],
    ],
)
def test_other_levels_get_no_order(levels):
    assert in_order(levels) == []
