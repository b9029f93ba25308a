import pytest

from ifac_service.cli.dates import parse_date


@pytest.mark.parametrize(
    ("spelling", "order", "expected"),
    [
        *(
            (each, None, "2026-03-25T00:00:00")
            for each in ["2026/03/25", "25 Mar 2026", "25.03.2026", "3/25/2026", "March 25, 2026"]
        ),
        ("2026/03/04 1:05 PM", "dmy", "2026-03-04T13:05:00"),
        ("04/04/2026", None, "2026-04-04T00:00:00"),
        ("03/04/2026", "dmy", "2026-04-03T00:00:00"),
        ("03/04/26", "mdy", "2026-03-04T00:00:00"),
        ("25-Mar-26", None, "2026-03-25T00:00:00"),
        ("25.03.2026 10:00 +0100", None, "2026-03-25T10:00:00+01:00"),
    ],
)
def test_a_date_that_can_mean_one_day_is_read(spelling, order, expected):
    assert parse_date(spelling, order).isoformat() == expected


@pytest.mark.parametrize(
    ("spelling", "order", "cause"),
    [
        ("03/04/2026", None, "ambiguous"),
        ("25/03/26", None, "ambiguous"),
        ("25/03/2026", "mdy", "order mdy"),
        ("2026/25/03", None, "not a date"),
        ("March 2026", None, "not a whole date"),
        ("46106", None, "not a"),
        ("2026-02-30", None, "not a date"),
        ("25 Mar 2026 10:00 PST", None, "not a date"),
    ],
)
def test_any_other_gets_the_cause(spelling, order, cause):
    with pytest.raises(ValueError, match=cause):
        parse_date(spelling, order)
