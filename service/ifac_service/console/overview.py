"""The overview of each group's rates, and the pause switch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac.core.rates import DRIFT, LEAST_ROWS, RATES, Rate
from ifac.core.stages import Ends
from ifac.model.model import Model
from ifac.workflows.gap_wording import missing_outcomes
from ifac_service.api.routing import ADMIN_ONLY
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import refuse_blind
from ifac_service.console import findings
from ifac_service.console.pages import Page, PageRequest, Pages, link, redirect, render
from ifac_service.domain.field_types import Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.fairness import Report, report_on
from ifac_service.monitoring.oversight import reviewers
from ifac_service.monitoring.window import windows
from ifac_service.monitoring.workload import workload
from ifac_service.store.store import Store

routes = Pages()


class Choice(Struct):
    """The model version and source to show. By default, the served one and requests."""

    model: Text | None = None
    source: Text | None = None


class PauseForm(Struct):
    """Where to turn the pause switch."""

    paused: bool


@dataclass(frozen=True)
class Plot:
    """Rates with their intervals: a row for each group, and in it a mark for each series."""

    rows: dict[str, Sequence[Rate]]
    #: The groups with no defined rate in any series.
    undefined: list[str]
    #: The end of the axis, which starts at 0.
    top: float
    gaps: Sequence[float | None] = ()
    #: For each gap, the groups at its ends.
    ends: Sequence[Ends | None] = ()


@routes.page("GET", "/console/overview")
def overview_page(
    request: PageRequest,
    params: Injected[Choice],
    caller: Injected[Caller],
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
) -> Page:
    """Says what needs attention, and plots each group's rates over the sliding window."""
    refuse_blind(caller)
    served, days, load = model.version, settings.window_days, workload(store)
    choices = {(each.decided.model.version, each.source): each for each in windows(store, days)}
    order = sorted(choices, key=lambda key: (key[0] != served, key[1] != "online"))
    wanted = (k for k in order if params.model in (None, k[0]) and params.source in (None, k[1]))
    found = list(findings.about_reviewers(load, reviewers(store) if caller.role == "admin" else []))
    shown: dict[str, object] = {"report": None}
    if key := next(wanted, None):
        window = choices[key]
        report = report_on(store, window, days)
        found[:0] = findings.about_groups(report, window.recent())
        shown = {
            "report": report,
            "plots": _plots(report),
            "trend": window.trend(),
            "labels": window.decided.model.labels,
            "outcomes": int(window.arrived.cube[..., :2].sum()),
            "missing_outcomes": missing_outcomes(*report.stages.values()),
        }
    return render(
        request,
        store,
        "overview.html",
        served=served,
        days=days,
        choices=order,
        findings=sorted(found, key=lambda finding: not finding.urgent),
        workload=load,
        least=LEAST_ROWS,
        drift_limit=DRIFT,
        **shown,
    )


@routes.page("POST", "/console/pause", ADMIN_ONLY)
def switch(
    data: URLEncodedBody[PauseForm], caller: Injected[Caller], store: Injected[Store]
) -> Page:
    """Pauses or resumes automated decisions."""
    store.set_paused(data.paused, caller.name)
    return redirect(link("overview"))


def _plots(report: Report) -> dict[str, Plot]:
    stages = report.stages.values()
    groups = report.stages["automated"].groups
    plots = {
        name: _plot(
            {group: [getattr(stage.groups[group], name) for stage in stages] for group in groups},
            [stage.gaps[name] for stage in stages],
            [stage.gap_groups[name] for stage in stages],
        )
        for name in RATES
    }
    reviewing = {
        group: [rates.abstention, report.overruled.get(group, Rate(0))]
        for group, rates in groups.items()
    }
    alone = {
        f"{column}={value}": [stage.columns[column][value].pdr for stage in stages]
        for column, values in report.stages["final"].columns.items()
        for value in values
    }
    return plots | {"review": _plot(reviewing), "columns": _plot(alone)}


def _plot(
    rates: Mapping[str, Sequence[Rate]],
    gaps: Sequence[float | None] = (),
    ends: Sequence[Ends | None] = (),
) -> Plot:
    rows = {group: row for group, row in rates.items() if any(r.value is not None for r in row)}
    highest = max((rate.upper or 0 for row in rows.values() for rate in row), default=1)
    # In fifths, so that the axis's four parts end on multiples of 5%.
    top = math.ceil(highest * 5) / 5
    return Plot(rows, [group for group in rates if group not in rows], top, gaps, ends)
