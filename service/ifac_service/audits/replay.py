"""Replays a period of the log through a new model, against what was served."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ifac.core.arrays import in_parallel
from ifac.core.errors import listed
from ifac.core.values import Spellings
from ifac.data.demographics import Demographics
from ifac.model.model import Model
from ifac.policy.thresholds import Reason
from ifac.workflows.compare.changes import Changes, Pairs, count_changes, refuse_other_labels
from ifac.workflows.membership import Grouper
from ifac.workflows.progress import RowProgress
from ifac_service.audits.logged import Logged, decoded, features_of, key_names, keys_of
from ifac_service.store.decision_log import EVIDENCE_COLUMNS, as_decisions
from ifac_service.store.scans import Page, pages
from ifac_service.store.store import Store


def replay(
    store: Store,
    period: Logged,
    new: Model,
    demographics: Demographics | None,
    progress: RowProgress,
) -> Changes:
    """A decision that was made in a pause stays an abstention. Demographics decide nothing."""
    for old in period.models:
        refuse_other_labels(old, new)
    names = ["features", "metadata", *EVIDENCE_COLUMNS, *key_names(demographics)]

    def chunks() -> Iterator[Pairs]:
        done, logged = 0, pages(store, period.start, period.end, period.models, names)
        for pairs in in_parallel(lambda page: _decide_again(page, new), logged):
            yield pairs
            progress(done := done + len(pairs.frame) + pairs.skipped)

    grouper = Grouper(new.spec, new.schema.sensitive, demographics)
    return count_changes(chunks(), grouper, period.models, new)


def _decide_again(page: Page, new: Model) -> Pairs:
    frame, lacking = _inputs(page, new)
    rows, bad = new.schema.encode_frame(frame)
    skipped = np.logical_or.reduce([np.isin(np.arange(len(page)), list(bad)), *lacking.values()])
    cause = None
    if absent := [name for name, rows_without in lacking.items() if rows_without.any()]:
        cause = (
            f"the log of {page.model.version} has no {listed(absent)}. Send that in each request's "
            "`metadata`"
        )
    elif bad:
        cause = str(bad[min(bad)])
    good = np.flatnonzero(~skipped)
    served = as_decisions(page.model, page.columns).take(good)
    again = new.decide_rows(rows.take(good))
    paused = served.reason == Reason.paused.value
    again = replace(again, reason=np.where(paused, served.reason, again.reason))
    keys = {name: [cells[at] for at in good.tolist()] for name, cells in keys_of(page).items()}
    return Pairs(frame.iloc[good], keys, served, again, int(skipped.sum()), cause)


def _inputs(page: Page, new: Model) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The new model's columns; and for each that comes from metadata, the rows that lack it."""
    logged = features_of(page)
    own = Spellings({name: name for name in logged.columns})
    columns = {name: logged[found] for name in new.schema.names if (found := own.find(name))}
    others = [name for name in new.schema.names if name not in columns]
    metadata = [each or {} for each in decoded(page.columns["metadata"])] if others else []
    keys = Spellings({key: key for key in set().union(*metadata)})
    lacking = {}
    for name in others:
        key = keys.find(name)
        columns[name] = pd.Series([each.get(key) for each in metadata], dtype=object)
        lacking[name] = np.array([key not in each for each in metadata])
        # As in a request, some people may leave out a sensitive value that the model does not read.
        if key and name in new.optional_columns:
            del lacking[name]
    return pd.DataFrame(columns), lacking
