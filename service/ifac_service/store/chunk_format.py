"""How a chunk of a job's input is stored: as a compressed Arrow table."""

import pyarrow as pa
import pyarrow.compute as pc

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def pack(table: pa.Table) -> bytes:
    """The bytes to store."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_COMPRESSED) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(data: bytes) -> pa.Table:
    """The reverse of `pack`."""
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def without_subject(data: bytes, subject: str) -> tuple[bytes, int]:
    """The chunk without the subject's rows, and how many these were."""
    table = unpack(data)
    kept = table.filter(pc.not_equal(table["subject"], subject).fill_null(True))
    return (pack(kept), len(table) - len(kept)) if len(kept) < len(table) else (data, 0)
