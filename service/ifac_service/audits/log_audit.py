"""Audits a period of the log, and gathers its evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ifac.data.demographics import Demographics
from ifac.policy.thresholds import DECISION
from ifac.reference.score import log_odds
from ifac.workflows.audit.findings import audit_people
from ifac.workflows.audit.people import LOG_ODDS_LIMIT, People, Received
from ifac.workflows.audit.results import Audit
from ifac.workflows.membership import Grouper
from ifac.workflows.progress import RowProgress, StepProgress
from ifac_service.audits.evidence import Evidence
from ifac_service.audits.logged import Logged, features_of, key_names, keys_of
from ifac_service.store.scans import REVIEWED_AT, Page, pages
from ifac_service.store.store import Store

_COLUMNS = ["features", "prediction", "probability", "reason", "verdict", "outcome", REVIEWED_AT]


def audit_log(
    store: Store,
    period: Logged,
    demographics: Demographics | None,
    progress: StepProgress,
    row_progress: RowProgress,
) -> Audit:
    """People are grouped by the latest version's sensitive columns. It has no conclusion yet."""
    latest, evidence = period.models[0], Evidence()

    def chunks() -> Iterator[People]:
        names, done = [*_COLUMNS, *key_names(demographics)], 0
        for page in pages(store, period.start, period.end, period.models, names):
            received = _received(page)
            evidence.add(page, received)
            yield People(features_of(page), keys_of(page), received, page.model.version)
            row_progress(done := done + len(page))

    grouper = Grouper(latest.spec, latest.schema.sensitive, demographics)
    several = f"{len(period.models)} model versions" if period.models[1:] else latest.version
    subject = f"the log of {several}"
    specs = {model.version: model.spec for model in period.models}
    found = audit_people(chunks(), grouper, specs, latest.schema.labels, subject, progress)
    return replace(found, period=evidence.finish(store, period))


def _received(page: Page) -> Received:
    prediction, reason = (
        np.array(page.columns[name], np.int8) for name in ("prediction", "reason")
    )
    probability = np.where(prediction < 0, np.nan, np.array(page.columns["probability"], float))
    verdict, label = (
        np.nan_to_num(np.array(page.columns[name], float), nan=-1).astype(np.int8)
        for name in ("verdict", "outcome")
    )
    centred = log_odds(probability, page.model.spec.model.cutoff, LOG_ODDS_LIMIT)
    return Received(probability, centred, prediction, DECISION[reason, prediction], verdict, label)
