"""One table, in every format and type, gives the same model, ids and decisions."""

import json
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.applicants import SPEC, applicants, fitted
from ifac import IfacError
from ifac.core.spec import parse_spec
from ifac.data.formats import delimited, header
from ifac.data.reading import read_chunks, read_table
from ifac.workflows.score import score_file

CHANGES = {
    "id_column": "case",
    "favourable": 1,
    "reference": {"sex": 1, "race": "White"},
    "features": SPEC["features"] | {"owner": {"kind": "nominal"}, "since": {"kind": "nominal"}},
    "policy": {"coverage": 0.7},
}


def table(seed, count=600):
    frame, random = applicants(count, seed).drop(columns="score"), np.random.default_rng(seed)
    return frame.assign(
        case=np.arange(count) + 5000,
        sex=pd.Series(frame.sex == "Male", dtype="Int64").mask(random.random(count) < 0.05),
        loan=(frame.loan == "granted") * 1,
        income=frame.income.mask(random.random(count) < 0.05),
        job=frame.job.mask(frame.index < 9),
        owner=random.random(count) < 0.4,
        since=random.choice(["2020-01-01", "2024-06-30"], count),
    )


WHOLE = [
    *(pa.int16(), pa.int32(), pa.uint64(), pa.float32(), pa.float64(), pa.string()),
    *(pa.decimal128(38, 10), pa.decimal128(9, 0), pa.decimal256(50, 20), pa.decimal64(12, 2)),
]
WORDS = [
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()),
    *(pa.binary_view(), pa.dictionary(pa.int8(), pa.string())),
    pa.dictionary(pa.uint32(), pa.string(), ordered=True),
]
TYPES = dict.fromkeys(["case", "sex", "loan"], WHOLE) | {
    **dict.fromkeys(["race", "education", "job"], WORDS),
    "income": [pa.float32(), pa.float64(), pa.string(), pa.decimal128(38, 18), pa.decimal32(5, 1)],
    "owner": [pa.bool_(), pa.string()],
    "since": [pa.date32(), pa.timestamp("ns"), pa.timestamp("ms"), pa.string()],
}


def typed(frame, seed):
    """Over ten seeds, each column takes each of its types."""

    def column(name, kinds):
        kind = kinds[seed % len(kinds)]
        cells = pa.array(frame[name]).cast(pa.string())
        if pa.types.is_decimal(kind):
            return pa.array([cell and Decimal(cell) for cell in cells.to_pylist()], kind)
        return cells.cast(kind)

    return pa.table({name: column(name, kinds) for name, kinds in TYPES.items()})


def with_duckdb(frame, path, options=""):
    types = "sex::decimal(18, 3) as sex, since::timestamp as since, loan::hugeint as loan"
    duckdb.sql(
        f"copy (select * replace ({types}) from frame) to '{path}' (format parquet {options})"
    )


def in_parts(frame, path):
    path.mkdir()
    for part in range(12):
        rows = typed(frame[part * 50 : (part + 1) * 50], part)
        pq.write_table(rows, path / f"part.{part}.parquet", use_deprecated_int96_timestamps=True)
    for scrap in ("_SUCCESS", ".part.0.parquet.crc"):
        (path / scrap).write_text("x")


def without_nulls(frame, path):
    rows = json.loads(frame.to_json(orient="records"))
    path.write_text(
        "".join(f"{json.dumps({k: v for k, v in r.items() if v is not None})}\n" for r in rows)
    )


WRITERS = {
    "commas.csv": pd.DataFrame.to_csv,
    "semicolons.csv": lambda f, path: f.to_csv(path, sep=";", decimal=",", float_format="%.3f"),
    "tabs.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", float_format="%.3f"),
    "rows.jsonl": without_nulls,
    "book.xlsx": lambda f, path: f.astype({"since": "datetime64[s]"}).to_excel(path),
    "index.parquet": lambda f, path: f.astype({"case": str}).set_index("case").to_parquet(path),
    "range-index.parquet": lambda frame, path: (
        frame.drop(columns="case").set_axis(pd.RangeIndex(5000, 5600, name="case")).to_parquet(path)
    ),
    "polars.parquet": lambda frame, path: (
        polars.from_pandas(frame).cast({"job": polars.Categorical}).write_parquet(path)
    ),
    "duckdb.parquet": with_duckdb,
    "partitioned": lambda frame, path: with_duckdb(frame, path, ", partition_by (job, sex)"),
    "parts.parquet": in_parts,
    **{
        f"types-{seed}.parquet": lambda f, path, seed=seed: pq.write_table(typed(f, seed), path)
        for seed in range(10)
    },
}


@pytest.fixture(scope="module")
def clean():
    return fitted(table(0), **CHANGES)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(WRITERS, 1)))
def test_it_gives_the_same_ids_and_decisions_in_any_chunk_size(
    clean, tmp_path, monkeypatch, seed, name
):
    frame, path = table(seed), tmp_path / name
    WRITERS[name](frame, path)
    expected = clean.decide(frame).astype({"id": str})
    for size in (int(np.random.default_rng(seed).integers(15, 40)), 10_000):
        monkeypatch.setattr(header, "CHUNK_ROWS", size)
        monkeypatch.setattr(delimited, "CHUNK_BYTES", 50 * size)
        score_file(clean, path, tmp_path / "out.parquet")
        result = pd.read_parquet(tmp_path / "out.parquet")
        if name == "partitioned":
            result = result.sort_values("id", ignore_index=True)
        assert result.error.count() == 0
        result = result[expected.columns].astype(expected.dtypes)
        pd.testing.assert_frame_equal(result, expected, check_exact=True)
    refitted = fitted(read_table(path, parse_spec(SPEC | CHANGES).fit_columns), **CHANGES)
    assert repr(refitted.schema.labels) == "(0, 1)"
    np.testing.assert_allclose(
        refitted.decide(frame).probability,
        fitted(frame, **CHANGES).decide(frame).probability,
        0,
        1e-5,
    )


ID = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([2**64 - 1, None], pa.uint64()), str(2**64 - 1)),
        (pa.array([Decimal(10**37 + 1), None], pa.decimal128(38, 0)), str(10**37 + 1)),
        (pa.array([ID.bytes, None], pa.uuid()), str(ID)),
        (pa.array([ID.bytes, None], pa.binary(16)), ID.hex),
        (pa.array(["007", " "]), "007"),
    ],
)
def test_an_id_keeps_every_digit(clean, tmp_path, cells, expected):
    rows = pa.table(table(1).tail(2).drop(columns="case")).append_column("case", cells)
    pq.write_table(rows, tmp_path / "a.parquet")
    score_file(clean, tmp_path / "a.parquet", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == [expected, None]


def test_rows_are_never_numbered_in_place_of_ids(clean, tmp_path):
    frame = table(1)
    assert clean.decide(frame.set_index("case")).id.tolist() == frame.case.tolist()
    assert clean.explain(frame.set_index(["case", "job"]).head(1))["id"] == "5000"
    with pytest.warns(UserWarning, match="No column or index is named 'case'"):
        assert clean.decide(frame.drop(columns="case")).id.isna().all()
    frame.rename(columns={"case": "Cases"}).to_csv(tmp_path / "a.csv")
    with pytest.raises(IfacError, match=r"no column 'case'.*If 'Cases' is 'case', rename it"):
        score_file(clean, tmp_path / "a.csv", tmp_path / "out.csv")


def test_a_delta_table_is_refused_since_it_keeps_deleted_rows(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    table(1).to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(IfacError, match="Delta or Iceberg"):
        read_table(tmp_path, ["job"])


def wide_parquet(path):
    pq.write_table(pa.table({"a": [1] * 3000} | {f"x{at}": [0] * 3000 for at in range(3000)}), path)


def ever_new_keys(path):
    path.write_text("".join(f'{{"a": 1, "x{at}": 0}}\n' for at in range(3000)))


def far_cell(path):
    book = openpyxl.Workbook()
    for row in [["a"], *[[1]] * 3000]:
        book.active.append(row)
    book.active["XFD1"].number_format = book.active["XFD9"].number_format = "0.00"
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.parquet", wide_parquet), ("a.jsonl", ever_new_keys), ("a.xlsx", far_cell)],
)
def test_only_the_needed_columns_are_read_and_too_many_are_refused(tmp_path, name, write):
    write(path := tmp_path / name)
    assert [frame.shape for frame in read_chunks(path, ["a"])] == [(3000, 1)]
    if write is far_cell:
        assert read_table(path, ["a"], others=True).shape == (3000, 1)
    else:
        with pytest.raises(IfacError, match="over 2,000 columns"):
            read_table(path, ["a"], others=True)
