"""Opens a user's file, gzipped or not."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ifac.core.errors import IfacError

#: Text is read this much at a time, so no row can be longer.
CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class Source:
    """A file, with the name that says its format, in lower case. An upload has no name itself."""

    path: Path
    name: str

    @property
    def suffix(self) -> str:
        """Such as `.csv`, before any `.gz`."""
        return "." + self.name.removesuffix(".gz").rpartition(".")[2]

    def open(self) -> pa.NativeFile:
        """The content, unpacked if the name ends in `.gz`."""
        file = pa.OSFile(str(self.path))
        # On some systems, all who open an upload's descriptor share one position.
        file.seek(0)
        return pa.input_stream(file, compression="gzip" if self.name.endswith(".gz") else None)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line of UTF-8 text, with its number from 1."""
        with io.TextIOWrapper(self.open(), "utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(CHUNK_BYTES), ""), 1):
                if len(line) == CHUNK_BYTES:
                    raise IfacError(f"row {number} is longer than {CHUNK_BYTES >> 20} MiB")
                yield number, line
