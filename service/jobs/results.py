"""A job's result, rendered from the log."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from ifac.results import as_report
from service.jobs.records import decision_id
from service.store import log
from service.store.store import Store
from service.store.tables import decisions, job_errors

PAGE = 10_000
_DELETED = "this row has been erased or purged"
#: Stands in for the rows that have no decision; `as_report` blanks them.
_BLANK = {name: -1 if name == "prediction" else "" if name == "rules" else 0 for name in log.FIELDS}


def result_tables(store: Store, job: Any, explained: bool) -> Iterator[pa.Table]:
    for start in range(0, max(job.rows, 1), PAGE):
        yield _page(store, job, range(start, min(start + PAGE, job.rows)), explained)


def _page(store: Store, job: Any, rows: range, explained: bool) -> pa.Table:
    names = ("id", "row_id", *log.FIELDS)
    # PostgreSQL takes no collation inside BETWEEN.
    first, last = (decision_id(job.id, row) for row in (rows.start, rows.stop - 1))
    within = (decisions.c.id >= first) & (decisions.c.id <= last)
    logged = sa.select(*decisions.c[names]).where(within, decisions.c.source == "job")
    failed = job_errors.c.job == job.id, job_errors.c.row.between(rows.start, rows.stop - 1)
    with store.read() as connection:
        records: list[Any] = list(connection.execute(logged.order_by(decisions.c.id)))
        bad = {
            error.row: error for error in connection.execute(sa.select(job_errors).where(*failed))
        }
    errors = {}
    if len(records) < len(rows):
        found = {int(record.id[-9:]): record for record in records}
        for at, row in enumerate(rows):
            if row not in found:
                errors[at] = bad[row].error if row in bad else _DELETED
                found[row] = (None, bad[row].row_id if row in bad else None, *_BLANK.values())
        records = [found[row] for row in rows]
    transposed = list(zip(*records, strict=True)) or [()] * len(names)
    columns = dict(zip(names, transposed, strict=True))
    ids = (
        pa.array(columns["row_id"], pa.string())
        if job.named_rows
        else pa.array(np.array(rows, int))
    )
    table = as_report(store.model(job.model), ids, log.as_decisions(columns), errors, explained)
    return table.add_column(1, "decision_id", pa.array(columns["id"], pa.string()))
