"""The client itself."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self, cast
from urllib.parse import quote

import httpx

from ifac.client.answers import Answer, Decision, Failure, Job, Label, Reasons, Receipt, Verdict
from ifac.client.transport import ServiceError, as_json, checked, with_retries
from ifac.core.errors import IfacError

#: The rows or outcomes of one request. The service takes more, but these are soon answered.
PAGE = 2000
#: The answer to an upload comes only when the whole file is stored.
UPLOAD_SECONDS = 3600
#: A file is not sent for ever, since it may be what ends the connection.
MOST_BROKEN_UPLOADS = 3
Id = str | int


class Client:
    """Calls a running IFAC service.

    Every call is safe to repeat, and is repeated through overload, an outage or a restart: a
    decision is logged once however often it is sent. Threads may share a client.

    Parameters
    ----------
    url : str
        The service's address, such as "http://127.0.0.1:3000".

    key : str, default=None
        A key with the role `score`. By default it is the variable `IFAC_KEY`, if that is set.

    timeout : float, default=30
        The seconds that one try waits for the service to answer.

    retry_seconds : float, default=60
        For how long a call is tried again after its first failure. It waits as `Retry-After` asks.

    Raises
    ------
    ServiceError
        From any call that the service refuses, or that does not get through in time. The decision
        may then have been logged all the same: to be able to ask again, give it an `id`.

    Examples
    --------
    >>> with ifac.Client("http://127.0.0.1:3000", key=key) as client:  # doctest: +SKIP
    ...     answer = client.predict({"sex": "F", "income": 40}, id="loan-1042")
    """

    def __init__(
        self, url: str, key: str | None = None, *, timeout: float = 30, retry_seconds: float = 60
    ) -> None:
        key = (os.environ.get("IFAC_KEY", "") if key is None else key).strip()
        self.retry_seconds = retry_seconds
        self._http = httpx.Client(
            base_url=url,
            headers={b"authorization": f"Bearer {key}".encode()} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def predict(
        self,
        features: Mapping[str, Any],
        *,
        id: Id | None = None,
        subject: Id | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Answer:
        """Decide about one person. None or NaN is a missing value."""
        request = {"features": features, "id": id, "subject": subject, "metadata": metadata}
        body, key = as_json(request), str(uuid.uuid4())
        return cast(Answer, self._retrying(lambda: self._post("/predict", body, key)))

    def predict_batch(self, rows: Iterable[Mapping[str, Any]]) -> list[Answer | Failure]:
        """Decide any number of rows, in order. A bad row gets `{"error": problem}`.

        A row is a person's features, or a whole request such as `{"features": …, "id": …}`.
        """
        requests = (
            row if hasattr(row.get("features"), "items") else {"features": row} for row in rows
        )
        return [answer for page in _pages(requests) for answer in self._predict_page(page)]

    def outcomes(self, outcomes: Iterable[Mapping[str, Any]] | Mapping[Id, Label]) -> Receipt:
        """Record true labels: by id, or as entries such as `{"subject": …, "outcome": …}`."""
        entries = cast(Iterable[Mapping[str, Any]], outcomes)
        if hasattr(outcomes, "items"):
            entries = ({"id": id, "outcome": label} for id, label in outcomes.items())
        total = Receipt(recorded=0, rejected=[])
        for number, page in enumerate(_pages(entries)):
            body = as_json({"outcomes": page})
            receipt = self._retrying(lambda: self._post("/outcomes", body))  # noqa: B023
            total["recorded"] += receipt["recorded"]
            total["rejected"] += [
                e | {"index": e["index"] + number * PAGE} for e in receipt["rejected"]
            ]
        return total

    def decision(self, id: Id) -> Decision:
        """Get a logged decision, with its verdict, its outcome and its `final_decision`."""
        return cast(Decision, self._get(_path_of(id)))

    def reasons(self, id: Id) -> Reasons:
        """Get the reasons for a logged refusal."""
        return cast(Reasons, self._get(f"{_path_of(id)}/reasons"))

    def verdicts(self, after: int = 0) -> list[Verdict]:
        """Get the verdicts that follow the one whose `id` is `after`, in the order given."""
        found: list[Verdict] = []
        while page := self._get("/verdicts", after=after, limit=500)["verdicts"]:
            found, after = found + page, page[-1]["id"]
        return found

    def model(self) -> dict[str, Any]:
        """Describe the model that is served, as `GET /model` does."""
        return cast(dict[str, Any], self._get("/model"))

    def score_file(
        self,
        data: str | os.PathLike[str],
        out: str | os.PathLike[str],
        *,
        review: bool = False,
        idempotency_key: str | None = None,
        decimal: Literal[".", ","] | None = None,
        progress: Callable[[Job], object] | None = None,
    ) -> Job:
        """Score a file as a job, wait for it, and write its result.

        Parameters
        ----------
        data : path
            A CSV, TSV, Parquet or JSON Lines file, or a Parquet folder.

        out : path
            A .csv, .parquet or .jsonl file, which is written whole or not at all.

        review : bool, default=False
            Whether the job's abstentions join the review queue.

        idempotency_key : str, default=None
            A later call with the same key and file takes up the same job.

        decimal : {".", ","}, default=None
            The file's decimal mark, where its format implies another or none.

        progress : callable, default=None
            Is given the job several times a second while it waits or runs.

        Returns
        -------
        job : dict
            The finished job. `failed` counts the rows that have an `error` in the result.
        """
        from ifac.data.writing import format_of, replacing

        data, out = Path(data), Path(out)
        if out.exists() and data.exists() and out.samefile(data):
            raise IfacError(f"{out} is the input; choose another file for the output")
        format = format_of(out)
        options = {"review": review, **({"decimal": decimal} if decimal else {})}
        job = self._upload(data, options, idempotency_key or str(uuid.uuid4()))
        while job["status"] in ("queued", "running"):
            if progress:
                progress(job)
            time.sleep(0.2)
            job = self._get(f"/jobs/{job['id']}")
        if job["status"] != "done":
            raise ServiceError(
                f"the job {job['id']} is {job['status']}, after {job['done']:,} rows"
            )

        def download() -> None:
            with self._http.stream("GET", f"/jobs/{job['id']}/result?format={format}") as result:
                parts = checked(result).iter_bytes()
                with replacing(out) as file:
                    file.writelines(parts)

        self._retrying(download)
        return job

    def _upload(self, data: Path, options: dict[str, Any], idempotency_key: str) -> Job:
        from ifac.client.uploads import content_of, headers_of

        headers, broken = headers_of(data) | {"idempotency-key": idempotency_key}, 0
        timeout = httpx.Timeout(UPLOAD_SECONDS, connect=self._http.timeout.connect)

        def upload() -> Any:
            nonlocal broken
            try:
                content = content_of(data)
                sent = self._http.post(
                    "/jobs", content=content, headers=headers, params=options, timeout=timeout
                )
                return checked(sent).json()
            except httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError:
                if (broken := broken + 1) == MOST_BROKEN_UPLOADS:
                    raise ServiceError(
                        "the service keeps breaking off the upload; see its log"
                    ) from None
                raise

        return cast(Job, self._retrying(upload))

    def _predict_page(self, requests: list[Mapping[str, Any]]) -> list[Answer | Failure]:
        body, key = as_json({"rows": requests}), str(uuid.uuid4())

        def send() -> Any:
            answers = self._post("/predict/batch", body, key)["decisions"]
            # An outage can begin between two commits of one batch.
            if any("error" in each and each["error"]["status"] == 503 for each in answers):
                raise httpx.NetworkError("its log cannot be written")
            return answers

        return cast(list[Answer | Failure], self._retrying(send))

    def _get(self, path: str, **query: int) -> Any:
        return self._retrying(lambda: checked(self._http.get(path, params=query)).json())

    def _post(self, path: str, body: bytes, idempotency_key: str = "") -> Any:
        headers = {"content-type": "application/json", "idempotency-key": idempotency_key}
        return checked(self._http.post(path, content=body, headers=headers)).json()

    def _retrying(self, attempt: Callable[[], Any]) -> Any:
        return with_retries(attempt, self.retry_seconds)


def _pages(entries: Iterable[Mapping[str, Any]]) -> Iterator[list[Mapping[str, Any]]]:
    remaining = iter(entries)
    return iter(lambda: list(islice(remaining, PAGE)), [])


def _path_of(id: Id) -> str:
    """Dots are escaped too, or the id `..` would be resolved as a step in the path."""
    return "/decisions/" + quote(str(id), safe="").replace(".", "%2E")
