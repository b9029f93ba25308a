"""Routes of jobs: upload a file, follow it, download the result, cancel."""

import hashlib
import tempfile
from pathlib import Path
from typing import IO, Literal

from litestar.response import Stream
from msgspec import Struct

from ifac.core.numbers import DecimalMark
from ifac.data.writing import MEDIA_TYPES, serialize
from ifac.model.model import Model
from ifac_service.api.requests import StrictRequest, media_type
from ifac_service.api.routing import Routes
from ifac_service.api.state import Injected
from ifac_service.decisions.bulkheads import UPLOADS
from ifac_service.domain.disks import spare_bytes
from ifac_service.domain.errors import Conflict, NoRoomForUpload, UnsupportedMediaType
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import Job
from ifac_service.domain.settings import Settings
from ifac_service.jobs.intake import MAX_BYTES, Upload, submit
from ifac_service.jobs.results import describe, result_tables
from ifac_service.store.jobs import end_job, find_job
from ifac_service.store.store import Store

routes = Routes()
_NO_ROOM = "The server's temporary folder has no room for the upload."
_FORMATS = {media: format for format, media in MEDIA_TYPES.items()}


class JobOptions(Struct, forbid_unknown_fields=True):
    """How to run a job."""

    #: Whether the job's abstentions join the review queue.
    review: bool = False
    #: The file's decimal mark, where its format implies another or none.
    decimal: DecimalMark | None = None


class ResultOptions(Struct, forbid_unknown_fields=True):
    """How to write a job's result."""

    format: Literal["csv", "parquet", "jsonl"] = "csv"


@routes.add(
    "POST",
    "/jobs",
    ("score",),
    status=202,
    bulkhead=UPLOADS,
    body_limit=MAX_BYTES,
    takes=tuple(_FORMATS),
)
async def post_job(
    request: StrictRequest,
    params: Injected[JobOptions],
    caller: Injected[Caller],
    idempotency_key: Injected[str | None],
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
) -> Job:
    """Store a file as a job. An Idempotency-Key header makes it safe to send again."""
    suffix = _file_suffix(request)
    with tempfile.TemporaryFile() as file:
        sha256 = await _save_body(request, file)
        options = params.review, params.decimal
        upload = Upload(file.fileno(), suffix, sha256, caller.name, idempotency_key, *options)
        url = settings.database_url
        return await UPLOADS.run(lambda: describe(store, submit(store, url, model.version, upload)))


@routes.add("GET", "/jobs/{id}", ("score",), quiet=True)
def get_job(path_id: Injected[str], caller: Injected[Caller], store: Injected[Store]) -> Job:
    """Get a job's status, its progress and each group's rates so far."""
    return describe(store, find_job(store, path_id, caller.owner))


@routes.add("DELETE", "/jobs/{id}", ("score",))
def cancel_job(path_id: Injected[str], caller: Injected[Caller], store: Injected[Store]) -> Job:
    """Cancel a job. The decisions that it has made stay in the log."""
    end_job(store, find_job(store, path_id, caller.owner).id, "cancelled")
    if (job := get_job(path_id, caller, store)).status != "cancelled":
        raise Conflict(f"The job is {job.status} already.")
    return job


@routes.add("GET", "/jobs/{id}/result", ("score",), gives=tuple(_FORMATS))
def get_result(
    path_id: Injected[str],
    params: Injected[ResultOptions],
    caller: Injected[Caller],
    store: Injected[Store],
) -> Stream:
    """Download a finished job's result. As JSON Lines, it holds the explanations."""
    job = find_job(store, path_id, caller.owner)
    if job.status != "done":
        raise Conflict(f"The job is {job.status}; only one that is done has a result.")
    tables = result_tables(store, job, explained=params.format == "jsonl")
    return Stream(
        serialize(tables, params.format),
        headers={"content-disposition": f'attachment; filename="{job.id}.{params.format}"'},
        media_type=MEDIA_TYPES[params.format],
    )


def _file_suffix(request: StrictRequest) -> str:
    """The ending by which the reader of files will know the body's format."""
    format = _FORMATS[media_type(dict(request.scope["headers"]), *_FORMATS)]
    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip"):
        raise UnsupportedMediaType("Content-Encoding must be gzip, or absent.", "Content-Encoding")
    return f".{format}.gz" if encoding == "gzip" else f".{format}"


async def _save_body(request: StrictRequest, file: IO[bytes]) -> str:
    """Returns the body's SHA-256."""
    checksum = hashlib.sha256()
    folder = Path(tempfile.gettempdir())
    try:
        async for part in request.stream():
            # The database may be on the same disk.
            if spare_bytes(folder) < len(part):
                raise NoRoomForUpload(_NO_ROOM)
            checksum.update(part)
            file.write(part)
        file.flush()
    except OSError:
        raise NoRoomForUpload(_NO_ROOM) from None
    return checksum.hexdigest()
