"""The overview of each group's rates, and the pause switch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from litestar.params import URLEncodedBody
from msgspec import Struct

from ifac.core.rates import LEAST_ROWS, RATES, Rate
from ifac.core.stages import Ends
from ifac.model.model import Model
from ifac.workflows.gap_wording import missing_outcomes
from ifac_service.api.routing import ADMIN_ONLY
from ifac_service.api.state import Injected
from ifac_service.console.pages import Page, PageRequest, Pages, link, redirect, render
from ifac_service.domain.field_types import Text
from ifac_service.domain.identity import Caller
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.fairness import Report, over_window
from ifac_service.store.reviews import backlog
from ifac_service.store.store import Store

routes = Pages()


class Choice(Struct, forbid_unknown_fields=True):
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
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
) -> Page:
    """Plots each group's rates over the sliding window."""
    served, days = model.version, settings.window_days
    reports = over_window(store, days, recent_pdr=False)
    reports.sort(key=lambda each: (each.model != served, each.source != "online"))
    chosen = (r for r in reports if params.model in (None, r.model))
    report = next((r for r in chosen if params.source in (None, r.source)), None)
    length, oldest = backlog(store)
    return render(
        request,
        store,
        "overview.html",
        served=served,
        days=days,
        reports=reports,
        report=report,
        plots=report and _plots(report),
        labels=report and store.summary(report.model).labels,
        missing_outcomes=report and missing_outcomes(*report.stages.values()),
        least=LEAST_ROWS,
        length=length,
        oldest=oldest,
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
