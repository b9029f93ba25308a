"""Files as people save them give the clean file's decisions, or a message with the cause."""

import gzip
from functools import partial

import pandas as pd
import pytest

from harness.applicants import applicants
from ifac import IfacError
from ifac.data.formats import delimited
from ifac.data.reading import read_table
from ifac.workflows.score import score_file

FRAME = applicants(120, seed=3).drop(columns="score")
FRAME.loc[::9, "sex"] = None
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
CONTINENTAL = FRAME.to_csv(index=False, sep=";", decimal=",")


def lines(*rows):
    return "\n".join(rows) + "\n"


@pytest.fixture
def scored(model, tmp_path):
    def scored(content, name="data.csv"):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        score_file(model, path, tmp_path / "out.parquet")
        return pd.read_parquet(tmp_path / "out.parquet")

    return scored


def after_a_cover_sheet(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["income"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data")


SAVED = {
    "blank-row.xlsx": lambda path: FRAME.reindex([0, -1, *range(1, 120)]).to_excel(
        path, index=False
    ),
    "second-sheet.xlsx": after_a_cover_sheet,
    "semicolons.csv": CONTINENTAL,
    "mark-and-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank-rows.csv": lines("", HEADER, *LINES[:5], "", ",,,,,", "  ", *LINES[5:], "", ""),
    "title.csv": lines("Loans, second quarter", "", HEADER, *LINES),
    "padded-title.csv": lines("Loans,,,,,", ",,,,,", HEADER, *LINES),
    "all-at-once.csv": "\ufeffLoans\r\n\r\n" + CONTINENTAL.upper().replace("\n", "\r\n"),
    "reordered.csv": FRAME.iloc[:, ::-1].assign(note='a, "b"\nc').to_csv(),
    "spaces.csv": CLEAN.replace(",", " , "),
    "[q2] *.csv": CLEAN,
    "excel-hint.csv": "sep=;\n" + CONTINENTAL,
    "two-line-title.csv": lines('"Loans\nof 2024",,,,,', HEADER, *LINES),
    "mixed-endings.csv": HEADER + "\r\n" + lines(*LINES),
    "commas-in-notes.tsv": FRAME.assign(note="a, b, c, d, e, f, g, h, i").to_csv(sep="\t"),
    "upper.CSV": CLEAN.upper(),
    "twins-elsewhere.csv": lines(HEADER + ",x,x", *(line + ",1,2" for line in LINES)),
    "tabs.tsv.gz": gzip.compress(CLEAN.replace(",", "\t").encode()),
    "typed.parquet": FRAME.astype({"job": "category"}).to_parquet,
    "packed.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "only-named.parquet.gz": FRAME.to_parquet(compression="gzip"),
    "rows.jsonl": FRAME.to_json(orient="records", lines=True),
    "no-nulls.jsonl": lines(*(row.dropna().to_json() for _, row in FRAME.iterrows())),
    "title.xlsx": lambda path: FRAME.to_excel(path, startrow=3, startcol=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_gives_the_decisions_of_the_frame(model, scored, name):
    expected = model.decide(FRAME)
    pd.testing.assert_frame_equal(scored(SAVED[name], name)[expected.columns], expected)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        (CLEAN.encode("utf-16"), "a.csv", "UTF-8"),
        (CLEAN.replace("Care", "Café").encode("cp1252"), "a.csv", "UTF-8"),
        (
            lines(HEADER + ",job", *(line + ",x" for line in LINES)),
            "a.csv",
            "duplicate header 'job'",
        ),
        (lines(HEADER, *LINES[:50], LINES[50] + ",x", *LINES[51:]), "a.csv", "row 52 has 7 fields"),
        (CLEAN + "Total,,4800.5,,,\n", "a.csv", "row 122 holds totals"),
        (lines(*LINES), "a.csv", "no column 'sex'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-40], "a.csv.gz", "a.csv.gz: "),
        (CLEAN, "a.parquet", "a.parquet: "),
        (CLEAN, "a.xlsx", "a.xlsx: "),
        (gzip.compress(b"x", mtime=0), "a.xlsx.gz", "a.xlsx.gz: "),
        (CLEAN, "a.jsonl", "row 1 is not a JSON object"),
        (CLEAN, "a.sav", "must end in"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_gets_the_cause(scored, content, name, message):
    with pytest.raises(IfacError, match=message):
        scored(content, name)


def test_a_bad_cell_is_reported_by_the_row_that_an_editor_shows(scored, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 1000)
    rows = ["Title", "", HEADER, *LINES[:40], "", " ", *LINES[40:90], "Male,White,?,School,Care,"]
    result = scored(lines(*rows))
    assert result.error.count() == 1
    assert result.error[90].startswith(f"row {len(rows)}, column 'income': '?' is not a number")


CELLS = ["41.250", "41,250", "60,75", "60.75", "1.234,5", "1,234.5", "1 234", "0,125"]


@pytest.mark.parametrize(
    ("delimiter", "decimal", "expected"),
    [
        (",", None, [41.25, 41250, None, 60.75, None, 1234.5, 1234, None]),
        (";", None, [None, 41.25, 60.75, 60.75, 1234.5, None, 1234, 0.125]),
        ("\t", None, [41.25, None, None, 60.75, None, 1234.5, 1234, None]),
        (",", ",", [41250, 41.25, 60.75, None, 1234.5, None, 1234, 0.125]),
        (";", ".", [41.25, 41250, None, 60.75, None, 1234.5, 1234, None]),
    ],
)
def test_a_number_s_meaning_comes_from_the_file_and_never_from_other_rows(
    model, tmp_path, delimiter, decimal, expected
):
    def read(cells):
        FRAME.head(len(cells)).assign(income=cells).to_csv(tmp_path / "a.csv", sep=delimiter)
        frame = read_table(tmp_path / "a.csv", model.schema.names, decimal=decimal)
        encoded, errors = model.schema.encode_frame(frame)
        assert all("--decimal" in error.cause for error in errors.values())
        return [None if at in errors else v for at, v in enumerate(encoded.values[:, 2])]

    assert read(CELLS) == expected == [read([cell])[0] for cell in CELLS]


def test_semicolons_are_found_though_every_column_has_a_comma(tmp_path):
    (tmp_path / "a.csv").write_text("a, in kg;b, in m\n" + "1,5;2,5\n" * 50)
    assert read_table(tmp_path / "a.csv", ["a, in kg"]).iloc[0].tolist() == ["1,5"]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_without_a_saved_result_is_refused(scored, engine):
    frame = FRAME.astype(object).assign(unused="=1+1")
    frame.loc[1, "income"] = 0
    assert scored(partial(frame.to_excel, engine=engine), "a.xlsx").error.count() == 0
    frame.loc[30, "income"] = "=20+20"
    with pytest.raises(IfacError, match="row 32, column 'income': a formula has no saved result"):
        scored(partial(frame.to_excel, engine=engine), "a.xlsx")


def test_a_formula_counts_as_its_saved_result(model, scored):
    def write(path):
        with pd.ExcelWriter(path, engine="xlsxwriter") as book:
            FRAME.to_excel(book, index=False)
            book.sheets["Sheet1"].write_formula("C2", "=1*2", value=FRAME.income[0])

    assert scored(write, "a.xlsx").probability.equals(model.decide(FRAME).probability)


@pytest.mark.parametrize(
    ("cell", "cause"), [("#DIV/0!", "is not a number"), ("52.000", "is ambiguous")]
)
def test_a_workbook_s_doubtful_cell_is_reported(scored, cell, cause):
    frame = FRAME.astype(object)
    frame.loc[3, "income"] = cell
    (error,) = scored(frame.to_excel, "a.xlsx").error.dropna()
    assert error.startswith(f"row 5, column 'income': {cell!r} {cause}")
