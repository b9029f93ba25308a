"""What a period's audit tells besides its rates: versions, pauses, reviews and drift."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ifac.policy.thresholds import Reason
from ifac.workflows.audit.people import Received
from ifac.workflows.audit.results import Drift, Period, Reviews, Switch, Version
from ifac_service.audits.logged import Logged
from ifac_service.domain.clock import HOUR, as_datetime
from ifac_service.monitoring.fairness import Report, over_period
from ifac_service.store import events
from ifac_service.store.scans import REVIEWED_AT, Page, latest_version
from ifac_service.store.store import Store

#: Turnarounds are counted in bins 1% wide, from a third of a second to eleven years, in hours.
_BINS = np.geomspace(1e-4, 1e5, 2084)


class Evidence:
    """Is shown every page of the period."""

    def __init__(self) -> None:
        self._versions: dict[str, Version] = {}
        self._counts: Counter[str] = Counter()
        self._turnarounds = np.zeros(len(_BINS), np.int64)

    def add(self, page: Page, received: Received) -> None:
        """Counts a page, which is later than all before it."""
        times, spec = page.columns["timestamp"], page.model.spec
        first, last = as_datetime(times[0]), as_datetime(times[-1])
        policy = spec.policy.model_dump(mode="json")
        new = Version(page.model.version, spec.method, policy, spec.model.cutoff, first, last, 0)
        known = self._versions.get(new.model, new)
        self._versions[new.model] = replace(known, last=last, decisions=known.decisions + len(page))
        self._counts["paused"] += page.columns["reason"].count(Reason.paused.value)
        self._counts["abstentions"] += int((received.automated < 0).sum())
        self._counts["undecided"] += int((received.final < 0).sum())
        hours = (np.array(page.columns[REVIEWED_AT], float) - np.array(times, float)) / HOUR
        bins = _BINS.searchsorted(hours[~np.isnan(hours)]).clip(max=len(_BINS) - 1)
        self._turnarounds += np.bincount(bins, minlength=len(_BINS))

    def finish(self, store: Store, logged: Logged) -> Period:
        """All that was counted, with the pauses and the drift."""
        versions = sorted(self._versions.values(), key=lambda version: version.first)
        pauses = events.pauses(store, logged.start, logged.end)
        # Counts that take in more than the period would make its decisions seem deleted.
        later = latest_version(store, logged.end, logged.counts.end)
        exact = logged.counts.start == logged.start and later is None
        deleted = logged.decisions - sum(version.decisions for version in versions)
        return Period(
            start=as_datetime(logged.start) if logged.start > 0 else versions[0].first,
            end=as_datetime(logged.end),
            deleted=max(deleted, 0) if exact else None,
            versions=versions,
            pauses=[Switch(as_datetime(e.time), e.kind == "pause", e.actor) for e in pauses],
            paused_decisions=self._counts["paused"],
            reviews=Reviews(
                abstentions=self._counts["abstentions"],
                reviewed=int(self._turnarounds.sum()),
                undecided=self._counts["undecided"],
                median_hours=self._hours_for(0.5),
                hours_for_nine_in_ten=self._hours_for(0.9),
            ),
            drift=list(map(_drift, over_period(logged.counts))),
        )

    def _hours_for(self, share: float) -> float | None:
        done = self._turnarounds.cumsum()
        return float(_BINS[done.searchsorted(share * done[-1])]) if done[-1] else None


def _drift(report: Report) -> Drift:
    now, then = report.stages["automated"].groups, report.baseline["automated"]
    pdr = {
        group: (then[group].pdr.value or 0, now[group].pdr.value or 0, scores.pdr)
        for group, scores in report.drift.items()
        if scores.pdr is not None
    }
    return Drift(report.model, report.source, pdr, report.input_drift)
