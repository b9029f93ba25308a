"""Routes of jobs: upload a file, follow it, download the result, cancel."""

import hashlib
import tempfile
from pathlib import Path
from typing import Literal

from msgspec import Struct
from starlette.responses import Response, StreamingResponse

from ifac.files.writing import MEDIA_TYPES, serialize
from service.errors import Problem
from service.http.call import Call
from service.http.lanes import UPLOADS
from service.http.routing import Routes
from service.jobs.intake import MOST_BYTES, Upload, submit
from service.jobs.records import Job, describe, end, find_job
from service.jobs.results import result_tables
from service.names import LONGEST

routes = Routes()
_FORMATS = {media: format for format, media in MEDIA_TYPES.items()}


class Options(Struct, forbid_unknown_fields=True):
    #: Whether the job's abstentions join the review queue.
    review: bool = False


class Download(Struct, forbid_unknown_fields=True):
    format: Literal["csv", "parquet", "jsonl"] = "csv"


@routes.add("POST", "/jobs", ("score",), status=202, lane=UPLOADS, takes=tuple(_FORMATS))
async def post_job(call: Call, query: Options) -> Job:
    """Store a file as a job. An Idempotency-Key header makes it safe to send again."""
    store, model = call.worker.store, call.worker.model
    suffix = f".{_FORMATS[call.media_type(*_FORMATS)]}"
    if (encoding := call.header(b"content-encoding").lower()) not in ("", "identity", "gzip"):
        raise Problem(415, "Content-Encoding must be gzip, or absent.", "Content-Encoding")
    if len(once := call.header(b"idempotency-key")) > LONGEST:
        raise Problem(422, f"Idempotency-Key is over {LONGEST} characters.", "Idempotency-Key")
    checksum = hashlib.sha256()
    with tempfile.NamedTemporaryFile(suffix=suffix + ".gz" * (encoding == "gzip")) as file:
        try:
            async for part in call.stream(MOST_BYTES):
                checksum.update(part)
                file.write(part)
            file.flush()
        except OSError:
            raise Problem(503, "The server has no room for the upload.", retry_after="60") from None
        path = Path(file.name)
        upload = Upload(path, checksum.hexdigest(), call.key.name, once or None, query.review)
        return await UPLOADS.run(lambda: describe(store, submit(store, model, upload)))


@routes.add("GET", "/jobs/{id}", ("score",), quiet=True)
def get_job(call: Call, id: str) -> Job:
    """Get a job's status, its progress and each group's rates so far."""
    store = call.worker.store
    return describe(store, find_job(store, id, call.key.owner))


@routes.add("DELETE", "/jobs/{id}", ("score",))
def cancel_job(call: Call, id: str) -> Job:
    """Cancel a job. The decisions that it has made stay in the log."""
    store = call.worker.store
    end(store, find_job(store, id, call.key.owner).id, "cancelled")
    if (job := get_job(call, id)).status != "cancelled":
        raise Problem(409, f"The job is {job.status} already.")
    return job


@routes.add("GET", "/jobs/{id}/result", ("score",), gives=tuple(_FORMATS))
def get_result(call: Call, id: str, query: Download) -> Response:
    """Download a finished job's result. As JSON Lines, it holds the explanations."""
    store = call.worker.store
    job = find_job(store, id, call.key.owner)
    if job.status != "done":
        raise Problem(409, f"The job is {job.status}; only one that is done has a result.")
    parts = serialize(result_tables(store, job, query.format == "jsonl"), query.format)
    headers = {"content-disposition": f'attachment; filename="{job.id}.{query.format}"'}
    return StreamingResponse(parts, headers=headers, media_type=MEDIA_TYPES[query.format])
