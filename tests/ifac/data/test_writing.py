import csv
import json
import stat

import pyarrow as pa
import pyarrow.parquet
import pytest

from ifac.data.writing import write_tables

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1"]
HARMLESS = ["-1", "-0.5", "a=b", 'say "hi",\nthen go', "é"]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_csv_text_cannot_run_as_a_formula(tmp_path, kind):
    table = pa.table({"=id": pa.array([*FORMULAS, *HARMLESS, None], kind), "n": range(12)})
    write_tables([table.slice(0, 3), table.slice(3)], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=id", *(f"'{each}" for each in FORMULAS), *HARMLESS, ""]


def test_other_formats_keep_text_as_it_is(tmp_path):
    for name in ("out.parquet", "out.jsonl"):
        write_tables([pa.table({"id": FORMULAS})] * 2, tmp_path / name)
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet")["id"].to_pylist() == FORMULAS * 2
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == FORMULAS * 2


def test_a_failure_midway_leaves_the_old_output(tmp_path):
    def tables():
        yield pa.table({"id": [1]})
        raise OSError("disk full")

    out = tmp_path / "out.csv"
    out.write_text("old")
    with pytest.raises(OSError):
        write_tables(tables(), out)
    assert (out.read_text(), list(tmp_path.iterdir())) == ("old", [out])
