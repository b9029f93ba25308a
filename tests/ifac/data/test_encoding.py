"""A value means the same in a file, a DataFrame and a request."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.applicants import SPEC, applicants, fitted
from ifac.core import numbers
from ifac.core.errors import BadValue
from ifac.data.encoding.column import Column
from ifac.data.encoding.series import NUMBER_FORMAT, encode_series
from ifac.data.reading import read_table
from ifac.workflows.score import score_file

JOBS = ["Sales", "Care", "Trade", "Office"]


def with_jobs(*levels, **changes):
    frame = applicants(1000)
    frame["job"] = frame.job.map(dict(zip(JOBS, levels, strict=True)))
    return fitted(frame, **changes).schema.columns[-1]


@pytest.mark.parametrize(
    ("levels", "alike"),
    [
        ([1, 2, 3, 4], [1, 1.0, "1", " 1.0 ", np.int8(1), np.float32(1)]),
        ([0, 1, 2, 3], [0, -0.0, Decimal("0E-10"), b"0"]),
        ([1 / 3, 0.34, 2.5, 7.1], [0.3333333333, np.float32(1 / 3), float(np.float32(1 / 3))]),
        (["2026-03-25", "b", "c", "d"], [date(2026, 3, 25), pd.Timestamp("2026-03-25")]),
        ([1.0, 2.0, 3.0, None], [1, "1"]),
        ([True, False, True, False], [True, "true", "True", "TRUE", np.True_]),
        (["Self employed", "b", "c", "d"], ["Self employed", " SELF  EMPLOYED"]),
    ],
)
def test_spellings_of_one_level(levels, alike):
    column = with_jobs(*levels)
    (item,) = set(map(column.encode, alike))
    assert item == column.encode(levels[0]) < column.missing


@pytest.mark.parametrize("levels", [["None", "NA", "007", "7"], ["AA", "Aa", "B", "C"]])
def test_real_levels_stay_apart(levels):
    column = with_jobs(*levels)
    assert [column.decode(column.encode(level)) for level in levels] == levels


def test_the_spec_names_missing_markers():
    column = with_jobs("?", "n/a", "a", "b", missing=["?", "N/A"])
    assert column.levels == ("a", "b")
    assert {column.encode(value) for value in ("?", " n/a", "", None, np.nan)} == {column.missing}


def test_ids_and_levels_survive_a_csv(tmp_path):
    frame = applicants(400).replace({"job": {"Sales": "None", "Care": "NA", "Trade": "007"}})
    frame["key"] = ["NA", "None", *(f"{row:03}" for row in range(398))]
    frame.to_csv(tmp_path / "a.csv", index=False)
    model = fitted(
        read_table(tmp_path / "a.csv", ["loan", *SPEC["features"], "sex", "race"]), id_column="key"
    )
    assert model.schema.columns[-1].levels == ("007", "NA", "None", "Office")
    score_file(model, tmp_path / "a.csv", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").id.tolist() == frame.key.tolist()


FORMATS = [
    *numbers.STATED.values(),
    numbers.SEMICOLONS,
    numbers.TABS,
    numbers.TYPED,
    numbers.QUOTED,
]
CELLS = st.one_of(
    st.lists(st.from_regex(r" ?-?[019]{1,4}([.,][019]{2,3}){0,2}", fullmatch=True)).map(
        lambda cells: pd.Series(cells, dtype="str")
    ),
    st.lists(st.none() | st.text("0123456789.,-+e nNaAif_x", max_size=6)).map(
        lambda cells: pd.Series(cells, dtype="str")
    ),
    st.lists(st.floats() | st.just(-999.0)).map(lambda cells: pd.Series(cells, dtype=float)),
    st.lists(st.none() | st.booleans() | st.integers(-999, 2) | st.sampled_from(["1", 1.0])).map(
        lambda cells: pd.Series(cells, dtype=object)
    ),
)


@given(CELLS, st.sampled_from(["numeric", "nominal", "probability"]), st.sampled_from(FORMATS))
def test_a_whole_column_reads_as_its_cells_do_one_by_one(series, kind, format):
    series.attrs[NUMBER_FORMAT] = format
    column = Column("x", kind, ("1", "true", "NA"), markers=("-999",))
    values, errors = encode_series(column, series)
    for at, cell in enumerate(series.tolist()):
        try:
            expected = column.encode(cell, format)
        except BadValue as error:
            assert str(errors[at]) == str(error)
        else:
            assert at not in errors
            np.testing.assert_equal(values[at], expected)
