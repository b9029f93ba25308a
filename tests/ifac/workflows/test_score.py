"""`ifac score`, file to file."""

import pandas as pd

from harness.applicants import applicants, fitted
from ifac.data.formats.header import CHUNK_ROWS
from ifac.workflows.score import score_file
from tests.support import ifac


def test_many_chunks_come_out_in_order_as_decide_gives_them(model, tmp_path):
    frame = applicants(2 * CHUNK_ROWS + 10, seed=8)
    frame.to_parquet(tmp_path / "in.parquet")
    totals = score_file(model, tmp_path / "in.parquet", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(written.drop(columns="error"), model.decide(frame))
    assert (totals.rows, totals.failed, totals.tallies[1].sum()) == (len(frame), 0, len(frame))


def test_ids_stay_text_and_never_become_formulas(tmp_path):
    fitted(applicants().assign(ref=range(4000)), id_column="ref").save(tmp_path / "model")
    applicants(3).assign(ref=["007", "=1+1", "NA"]).to_csv(tmp_path / "in.csv")
    ifac("score", tmp_path / "model", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert written.id.tolist() == ["007", "'=1+1", "NA"]


def test_a_failure_leaves_the_output_and_the_input_untouched(model_folder, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    content = applicants(500).to_csv() + "1,2,3,4,5,6,7,8,9,10\n"
    source.write_text(content)
    out.write_text("yesterday's")
    assert "row 502" in ifac("score", model_folder, source, "--out", out, status=1).stderr
    assert "is the input" in ifac("score", model_folder, source, "--out", source, status=1).stderr
    assert (out.read_text(), source.read_text()) == ("yesterday's", content)
    assert sorted(tmp_path.iterdir()) == [source, out]


def test_unseen_values_are_named_and_a_run_of_mostly_those_fails(model_folder, tmp_path):
    frame, command = applicants(50), ("score", model_folder, tmp_path / "in.csv")
    frame.assign(job=frame.job.mask(frame.index < 2, "Pilot")).to_csv(tmp_path / "in.csv")
    done = ifac(*command, "--out", tmp_path / "out.csv")
    assert "2 rows have values in 'job' that the model lacks: 'Pilot'." in done.stderr
    frame.assign(sex=frame.sex.str[0]).sort_values("sex").to_csv(tmp_path / "in.csv")
    done = ifac(*command, "--out", tmp_path / "out.csv", status=3)
    assert all(part in done.stderr for part in ("50 rows have values in 'sex'", "'F'", "'M'"))
