"""What a caller gets of a job: its progress, and its result, which is rendered from the log."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from ifac.model.results import as_report
from ifac.workflows.score import stages_of
from ifac.workflows.unseen import Unseen, find_unseen, merge_unseen
from ifac_service.domain.clock import as_datetime
from ifac_service.domain.records import Job, JobRecord, UnseenRows
from ifac_service.store import decision_log, jobs
from ifac_service.store.jobs import RESULT_COLUMNS, BadRow
from ifac_service.store.store import Store

PAGE_ROWS = 10_000
_DELETED = BadRow(None, "this row has been erased or purged")
#: Stands in for the evidence of a row that has no decision; `as_report` blanks it.
_NO_EVIDENCE = dict.fromkeys(decision_log.EVIDENCE_COLUMNS, 0) | {"prediction": -1, "rules": ""}


def describe(store: Store, job: JobRecord) -> Job:
    """The job's status and progress, with each group's rates so far."""
    grouping = store.summary(job.model).grouping
    stages = stages_of(grouping, jobs.unpack_tallies(job.tallies, len(grouping.groups)))
    return Job(
        job.id,
        job.status,
        job.model,
        job.rows,
        job.done,
        job.failed,
        created=as_datetime(job.created),
        finished=None if job.finished is None else as_datetime(job.finished),
        rates={name: stages[name].groups for name in ("base", "automated")},
        stages=stages,
        paused=job.finished is None and store.pause()[0],
        unseen=_unseen(store, job) if job.status == "done" else [],
    )


def _unseen(store: Store, job: JobRecord) -> list[Unseen]:
    """Read from the log each time, so that erasing a person takes their values along."""
    schema, found = store.model(job.model).schema, []
    for at, (rows, first) in msgspec.json.decode(job.unseen or "{}", type=UnseenRows).items():
        examples = map(msgspec.json.decode, jobs.unseen_features(store, job.id, at, first))
        cells = pd.DataFrame(examples, columns=schema.names, dtype=object)
        found += [
            replace(e, rows=rows) for e in find_unseen(schema, np.full(len(cells), at), cells)
        ]
    return merge_unseen(found)


def result_tables(store: Store, job: JobRecord, explained: bool) -> Iterator[pa.Table]:
    """A row for each of the job's rows, a page at a time. An empty job gives one empty page."""
    for start in range(0, max(job.rows, 1), PAGE_ROWS):
        yield _page(store, job, range(start, min(start + PAGE_ROWS, job.rows)), explained)


def _page(store: Store, job: JobRecord, rows: range, explained: bool) -> pa.Table:
    records, errors = jobs.logged_rows(store, job.id, rows), {}
    if len(records) < len(rows):
        bad_rows = jobs.bad_rows(store, job.id, rows)
        by_row = {jobs.row_of(record[0]): record for record in records}
        for at, row in enumerate(rows):
            if row not in by_row:
                row_id, errors[at] = bad_rows.get(row, _DELETED)
                by_row[row] = (None, row_id, *_NO_EVIDENCE.values())
        records = [by_row[row] for row in rows]
    transposed = list(zip(*records, strict=True)) or [()] * len(RESULT_COLUMNS)
    columns = dict(zip(RESULT_COLUMNS, transposed, strict=True))
    if job.named_rows:
        ids = pa.array(columns["row_id"], pa.string())
    else:
        ids = pa.array(np.array(rows, int))
    model = store.model(job.model)
    decisions = decision_log.as_decisions(model, columns)
    table = as_report(model.explainer, ids, decisions, errors, explained)
    return table.add_column(1, "decision_id", pa.array(columns["id"], pa.string()))
