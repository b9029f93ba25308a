"""Reads a table from CSV, TSV, Parquet, JSON Lines or xlsx: the one reader of users' data.

Text stays text, so that `None`, `NA` and `007` are not lost. Each frame's index is the row's number
as an editor or a spreadsheet shows it.
"""

import csv
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa

from ifac.core.errors import IfacError, listed
from ifac.core.numbers import STATED, DecimalMark
from ifac.data.encoding.series import NUMBER_FORMAT
from ifac.data.formats.delimited import read_delimited
from ifac.data.formats.header import Wanted
from ifac.data.formats.json_lines import read_json_lines
from ifac.data.formats.parquet import part_tables, parts_of, read_parquet
from ifac.data.formats.source import Source
from ifac.data.formats.workbook import read_workbook

_Reader = Callable[[Source, Wanted], Iterator[pd.DataFrame]]
_READERS: dict[str, _Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".parquet": read_parquet,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".xlsx": read_workbook,
}
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    csv.Error,
    pa.ArrowException,
    # A damaged workbook raises one of these.
    LookupError,
    TypeError,
    BadZipFile,
    zlib.error,
    ParseError,
)


def read_table(
    path: Path, names: Sequence[str], *, others: bool = False, decimal: DecimalMark | None = None
) -> pd.DataFrame:
    """The named columns of a whole file, or with `others` all of them. See `read_chunks`."""
    chunks = list(read_chunks(path, names, others=others, decimal=decimal))
    return pd.concat(chunks) if len(chunks) > 1 else chunks[0]


def read_chunks(
    path: Path,
    names: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    decimal: DecimalMark | None = None,
    ending: str | None = None,
) -> Iterator[pd.DataFrame]:
    """The named columns, a bounded number of rows at a time, and at least one frame.

    With `others`, all columns come as the file names them, and `names` only locate the header.
    `decimal` overrules the decimal mark that the file's format implies, and `ending` the end of
    its name.
    """
    source = Source(path, (ending or path.name).lower())
    with naming(path):
        for frame in _reader(source)(source, Wanted(names, optional, others)):
            yield with_decimal(frame, decimal)


def with_decimal(frame: pd.DataFrame, decimal: DecimalMark | None) -> pd.DataFrame:
    """The frame, marked to be read with the decimal mark that the user stated, if any."""
    if decimal:
        frame.attrs[NUMBER_FORMAT] = STATED[decimal]
    return frame


def joined_parts(folder: Path) -> Iterator[pa.Table]:
    """All columns of a folder of Parquet files, in types that every part fits."""
    with naming(folder):
        parts, everything = parts_of(folder), Wanted((), others=True)
        schemas = [next(part_tables(part, everything)).schema for part in parts]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        for part in parts:
            for table in part_tables(part, everything):
                yield table.select(schema.names).cast(schema)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns what the libraries raise for a bad file into an `IfacError` that names it."""
    try:
        yield
    except MemoryError:
        # Arrow's is one of its own errors too, and no fault of the file's content.
        raise
    except _READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, UnicodeError) or re.search("invalid (utf8|unicode)", str(error), re.I):
            cause = "it is not UTF-8 text; save it with the UTF-8 encoding"
        raise IfacError(f"{path}: {cause}") from None


def _reader(source: Source) -> _Reader:
    path = source.path
    if path.is_dir():
        return read_parquet
    if source.suffix not in _READERS:
        raise IfacError(f"the name must end in one of {listed(_READERS)}")
    if not path.is_file():
        raise IfacError("no such file")
    if not path.stat().st_size:
        raise IfacError("the file is empty")
    return _READERS[source.suffix]
