"""Submits a file to a running service, waits for the job and saves its result."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import httpx
import msgspec

from ifac.cli.terminal import note
from ifac.core.errors import IfacError
from ifac.core.numbers import DecimalMark
from ifac.data.reading import joined_parts
from ifac.data.writing import MEDIA_TYPES, format_of, replacing, serialize
from ifac.workflows.score import Summary
from ifac_service.domain.records import Job

T = TypeVar("T")
#: How long the service may be away, as for a restart, before the command gives up.
OUTAGE_SECONDS = 600
#: A file is not sent for ever, since it may be what ends the connection.
MOST_BROKEN_UPLOADS = 3
_FORMATS = {"tsv": "csv", "txt": "csv", "ndjson": "jsonl"}


def run_job(
    url: str,
    data: Path,
    out: Path,
    version: str | None,
    review: bool,
    idempotency_key: str | None,
    decimal: DecimalMark | None,
    progress: Callable[[int, int], object],
) -> Summary:
    """Scores `data` as a job, into `out`. The service must serve `version`, if that is given."""
    format = format_of(out)
    options = {"review": review, **({"decimal": decimal} if decimal else {})}
    sent = _content_headers(data) | {"idempotency-key": idempotency_key or str(uuid.uuid4())}
    broken = 0
    # Someone who mistyped the address should hear soon. A run with a key is an unattended one.
    first_wait = OUTAGE_SECONDS if idempotency_key else 10
    key = os.environ.get("IFAC_KEY", "").strip()
    headers = {"authorization": f"Bearer {key}"} if key else {}
    # The answer to an upload comes only when the whole file is stored.
    with httpx.Client(
        base_url=url, headers=headers, timeout=httpx.Timeout(3600, connect=5)
    ) as http:

        def upload() -> Job:
            nonlocal broken
            try:
                return _job(
                    http.post("/jobs", content=_content(data), headers=sent, params=options)
                )
            except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
                if (broken := broken + 1) == MOST_BROKEN_UPLOADS:
                    raise IfacError(
                        "the service keeps breaking off the upload; see its log"
                    ) from None
                raise

        def download() -> None:
            with http.stream("GET", f"/jobs/{job.id}/result", params={"format": format}) as result:
                parts = _checked(result).iter_bytes()
                with replacing(out) as file:
                    file.writelines(parts)

        served = _with_retries(lambda: _checked(http.get("/model")).json()["version"], first_wait)
        if version not in (None, served):
            raise IfacError(f"{url} serves the model {served}, not {version}")
        job, was_paused = _with_retries(upload), False
        while job.status in ("queued", "running"):
            progress(job.done, job.rows)
            if job.paused and not was_paused:
                note("The job waits, since automated decisions are paused.")
            was_paused = job.paused
            time.sleep(0.2)
            job = _with_retries(lambda: _job(http.get(f"/jobs/{job.id}")))  # noqa: B023
        if job.status != "done":
            raise IfacError(f"the job {job.id} is {job.status}, after {job.done:,} rows")
        _with_retries(download)
    return Summary(job.rows, job.failed, None, job.stages, job.unseen)


def _content(data: Path) -> Iterator[bytes]:
    """A file's bytes, or a folder's parts as one Parquet file."""
    if data.is_dir():
        yield from serialize(joined_parts(data), "parquet")
        return
    with data.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def _content_headers(data: Path) -> dict[str, str]:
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


def _job(response: httpx.Response) -> Job:
    return msgspec.json.decode(_checked(response).content, type=Job)


def _checked(response: httpx.Response) -> httpx.Response:
    if response.status_code in (429, 502, 503, 504):
        raise httpx.NetworkError(f"status {response.status_code}")
    if not response.is_success:
        response.read()
        ours = response.headers.get("content-type") == "application/problem+json"
        detail = response.json()["detail"] if ours else response.reason_phrase
        if response.status_code == 401:
            detail += " `ifac score` reads the key from IFAC_KEY."
        raise IfacError(f"the service answered {response.status_code}: {detail}")
    return response


def _with_retries(attempt: Callable[[], T], seconds: float = OUTAGE_SECONDS) -> T:
    deadline = None
    while True:
        try:
            return attempt()
        except httpx.TransportError as error:
            deadline = deadline or time.monotonic() + seconds
            if isinstance(error, httpx.UnsupportedProtocol) or time.monotonic() > deadline:
                raise IfacError(f"the service cannot be reached: {error}") from None
            time.sleep(1)
