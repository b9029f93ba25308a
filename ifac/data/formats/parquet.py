"""Reads a Parquet file, or a folder of them as Spark, Hive, DuckDB and Dask write it."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from ifac.core.errors import IfacError
from ifac.data.formats.header import Wanted, rows_per_chunk
from ifac.data.formats.source import CHUNK_BYTES, Source
from ifac.data.frames import from_arrow

MOST_UNPACKED = 16 << 30
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    path: Path
    #: The values of the columns that its folders are named for, as in `region=North`.
    partition: dict[str, str | None]


def read_parquet(source: Source, wanted: Wanted) -> Iterator[pd.DataFrame]:
    """The wanted columns of all parts, one part after another. No other column is unpacked."""
    path, start = source.path, 1
    # The name `.parquet.gz` is also given to plain files whose pages are compressed with gzip.
    if (
        source.name.endswith(".gz")
        and path.is_file()
        and pa.OSFile(str(path)).read_at(4, 0) != b"PAR1"
    ):
        with _unpacked(source) as plain:
            yield from read_part(Part(plain, {}), wanted, start)
        return
    for part in parts_of(path):
        try:
            for frame in read_part(part, wanted, start):
                yield frame
                start += len(frame)
        except (ValueError, OSError) as error:
            if part.path == path:
                raise
            raise IfacError(f"in {part.path.relative_to(path)}, {error}") from None


@contextmanager
def _unpacked(source: Source) -> Iterator[Path]:
    """Parquet is read from its end, so it is unpacked first: into a file that has no name."""
    with source.open() as packed, tempfile.TemporaryFile() as file:
        # It leaves room for the others who use that disk.
        room = min(MOST_UNPACKED, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        while data := packed.read(CHUNK_BYTES):
            if (room := room - file.write(data)) < 0:
                raise IfacError("unpacked, it is too large for the temporary folder")
        file.flush()
        yield Path(f"/dev/fd/{file.fileno()}")


def parts_of(path: Path) -> list[Part]:
    """The file itself, or a folder's files in the order of their names and numbers."""
    if not path.is_dir():
        return [Part(path, {})]
    if (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json")):
        raise IfacError(
            "it is a Delta or Iceberg table, whose files also hold rows that were deleted or "
            "replaced; export it as plain Parquet"
        )
    parts = []
    for file in sorted(path.rglob("*"), key=_natural_order):
        names = file.relative_to(path).parts
        # Names that start with _ or . are the markers and scraps of the program that wrote it.
        scrap = any(name.startswith(("_", ".")) and "=" not in name for name in names)
        if file.is_file() and file.stat().st_size and not scrap:
            pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
            parts.append(Part(file, {k: None if v in _NULL_PARTITIONS else v for k, v in pairs}))
    if not parts:
        raise IfacError("the folder holds no Parquet files")
    return parts


def read_part(part: Part, wanted: Wanted, start: int) -> Iterator[pd.DataFrame]:
    """At least one frame, with its rows numbered from `start`."""
    for table in part_tables(part, wanted):
        yield from_arrow(table).set_axis(pd.RangeIndex(start, start + len(table)))
        start += len(table)


def part_tables(part: Part, wanted: Wanted) -> Iterator[pa.Table]:
    """The wanted columns in their stored types, with those that only a name or a note holds."""
    with pyarrow.parquet.ParquetFile(
        part.path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    ) as file:
        schema = file.schema_arrow
        # A program that filtered the rows may have kept pandas' note of the index.
        ranges = {
            n: r for n, r in _range_indexes(schema).items() if len(r) == file.metadata.num_rows
        }
        header = [*schema.names, *(n for n in ranges | part.partition if n not in schema.names)]
        names, places = wanted.choose(header)
        stored = [header[place] for place in places if place < len(schema)]
        batches = file.iter_batches(rows_per_chunk(len(names)), columns=list(dict.fromkeys(stored)))
        done = 0
        for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
            columns = []
            for place in places:
                name = header[place]
                if place < len(schema):
                    # By position, since a file may have a name twice.
                    twins = batch.schema.get_all_field_indices(name)
                    columns.append(batch.column(twins[header[:place].count(name)]))
                elif name in ranges:
                    rows = ranges[name][done : done + len(batch)]
                    columns.append(pa.array(np.arange(rows.start, rows.stop, rows.step)))
                else:
                    columns.append(pa.repeat(pa.scalar(part.partition[name], "string"), len(batch)))
            yield pa.table(columns, names)
            done += len(batch)
        if done != file.metadata.num_rows:
            raise IfacError(f"it is damaged: it has {done:,} of {file.metadata.num_rows:,} rows")


def _range_indexes(schema: pa.Schema) -> dict[str, range]:
    """pandas stores an index of evenly spaced ids as its start and step, and not as a column."""
    stated = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    indexes = (each for each in stated if isinstance(each, dict) and each.get("name"))
    return {str(each["name"]): range(each["start"], each["stop"], each["step"]) for each in indexes}


def _natural_order(path: Path) -> list[str | int]:
    """So that `part.10` follows `part.9`."""
    pieces = re.split("([0-9]+)", path.as_posix())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
