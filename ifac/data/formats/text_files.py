"""Opens a text file, gzipped or not, and reads lines of a bounded length."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ifac.core.errors import IfacError

#: Text is read this much at a time, so no row can be longer.
CHUNK_BYTES = 4 << 20


def open_bytes(path: Path) -> pa.NativeFile:
    """The file's content, unpacked if its name ends in `.gz`."""
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line of a UTF-8 file, with its number from 1."""
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(CHUNK_BYTES), ""), 1):
            if len(line) == CHUNK_BYTES:
                raise IfacError(f"row {number} is longer than {CHUNK_BYTES >> 20} MiB")
            yield number, line
