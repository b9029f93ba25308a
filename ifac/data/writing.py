"""Streams tables out as CSV, Parquet or JSON Lines."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ifac.core.errors import IfacError, listed

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/x-ndjson",
}


def format_of(path: Path) -> str:
    """The key of `MEDIA_TYPES` that a file's name ends in. Raises `IfacError` for any other."""
    if (format := path.suffix.lower().removeprefix(".")) not in MEDIA_TYPES:
        raise IfacError(f"{path}: the name must end in {listed(f'.{f}' for f in MEDIA_TYPES)}")
    return format


def serialize(tables: Iterable[pa.Table], format: str) -> Iterator[bytes]:
    """The bytes of one file. Binary columns hold JSON, which JSON Lines embeds as it is."""
    return {"csv": _csv, "parquet": _parquet, "jsonl": _json_lines}[format](tables)


def write_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """Writes the tables as one file, whole or not at all, in the format that its name ends in."""
    format = format_of(path)
    with replacing(path) as file:
        file.writelines(serialize(tables, format))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file, for its owner only, that takes the path's place once it is complete."""
    if path.is_dir():
        raise IfacError(f"{path} is a folder; name a file")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(
        dir=path.parent, prefix=f".{path.name}-", delete=False
    ) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def _csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    for number, table in enumerate(tables):
        names = _escape_formulas(pa.array(table.column_names)).to_pylist()
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=number == 0)
        pyarrow.csv.write_csv(
            pa.table(list(map(_escape_formulas, table.columns)), names), sink, options
        )
        yield sink.getvalue().to_pybytes()


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(cells.type) and not pa.types.is_large_string(cells.type):
        return cells
    cells = cells.cast(pa.string())
    first = pc.binary_slice(cells.cast(pa.binary()), 0, 1)
    risky = pc.is_in(first, pa.array([bytes([byte]) for byte in b"=+-@\t\r\n"]))
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, r"^-[0-9]+(\.[0-9]+)?$"))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


class _ChunkSink(io.RawIOBase):
    """Collects what Parquet's writer writes until it is taken away."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


def _parquet(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    sink, writer = _ChunkSink(), None
    for table in tables:
        writer = writer or pyarrow.parquet.ParquetWriter(sink, table.schema)
        writer.write_table(table)
        yield sink.take()
    if writer:
        writer.close()
    yield sink.take()


def _json_lines(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder()
    for table in tables:
        for batch in table.to_batches(4096):
            columns = [
                [msgspec.Raw(cell) if cell else cell for cell in column.to_pylist()]
                if pa.types.is_binary(column.type)
                else column.to_pylist()
                for column in batch.columns
            ]
            names = table.column_names
            rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
            yield encoder.encode_lines(rows)
