"""A file or a folder as the body of a job's request."""

from collections.abc import Iterator
from pathlib import Path

from ifac.core.errors import IfacError
from ifac.data.reading import joined_parts
from ifac.data.writing import MEDIA_TYPES, serialize

_FORMATS = {"tsv": "csv", "txt": "csv", "ndjson": "jsonl"}


def content_of(data: Path) -> Iterator[bytes]:
    """A file's bytes, or a folder's parts as one Parquet file."""
    if data.is_dir():
        yield from serialize(joined_parts(data), "parquet")
        return
    with data.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def headers_of(data: Path) -> dict[str, str]:
    """Those that describe `content_of`."""
    name = ".parquet" if data.is_dir() else data.name.lower()
    suffix = name.removesuffix(".gz").rpartition(".")[2]
    if (media := MEDIA_TYPES.get(_FORMATS.get(suffix, suffix))) is None:
        raise IfacError(f"{data}: a job takes CSV, TSV, Parquet or JSON Lines")
    length = {} if data.is_dir() else {"content-length": str(data.stat().st_size)}
    return (
        {"content-type": media}
        | length
        | ({"content-encoding": "gzip"} if name.endswith(".gz") else {})
    )
