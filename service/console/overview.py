"""The overview of each group's rates, and the pause switch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct
from starlette.responses import Response

from ifac.rates import LEAST_ROWS, RATES, Rate
from service.console.pages import Pages, link, redirect, render
from service.http.call import Call
from service.http.reviews import Switch
from service.monitoring.fairness import Report, over_window
from service.names import Text
from service.store.reviews import backlog

routes = Pages()


class Choice(Struct, forbid_unknown_fields=True):
    model: Text | None = None
    source: Text | None = None


@dataclass(frozen=True)
class Plot:
    """Rates with their intervals: a row for each group, and in it a mark for each series."""

    rows: dict[str, Sequence[Rate]]
    #: The groups with no defined rate in any series.
    undefined: list[str]
    #: The end of the axis, which starts at 0.
    top: float
    gaps: Sequence[float | None] = ()


@routes.page("GET", "/console/overview")
def overview_page(call: Call, query: Choice) -> Response:
    worker = call.worker
    served, days = worker.model.version, worker.settings.window_days
    reports = over_window(worker.store, days, recent_pdr=False)
    reports.sort(key=lambda each: (each.model != served, each.source != "online"))
    chosen = (r for r in reports if query.model in (None, r.model))
    report = next((r for r in chosen if query.source in (None, r.source)), None)
    length, oldest = backlog(worker.store)
    return render(
        call,
        "overview.html",
        served=served,
        days=days,
        reports=reports,
        report=report,
        plots=report and _plots(report),
        labels=report and worker.store.model(report.model).schema.labels,
        least=LEAST_ROWS,
        length=length,
        oldest=oldest,
    )


@routes.page("POST", "/console/pause", ())
def switch(call: Call, form: Switch) -> Response:
    call.worker.store.set_paused(form.paused, call.key.name)
    return redirect(link("overview"))


def _plots(report: Report) -> dict[str, Plot]:
    stages = report.stages.values()
    groups = report.stages["automated"].groups
    plots = {
        name: _plot(
            {group: [getattr(stage.groups[group], name) for stage in stages] for group in groups},
            [stage.gaps[name] for stage in stages],
        )
        for name in RATES
    }
    reviewing = {
        group: [rates.abstention, report.overruled.get(group, Rate(0))]
        for group, rates in groups.items()
    }
    return plots | {"review": _plot(reviewing)}


def _plot(rates: Mapping[str, Sequence[Rate]], gaps: Sequence[float | None] = ()) -> Plot:
    rows = {group: row for group, row in rates.items() if any(r.value is not None for r in row)}
    highest = max((rate.upper or 0 for row in rows.values() for rate in row), default=1)
    # In fifths, so that the axis's four parts end on multiples of 5%.
    top = math.ceil(highest * 5) / 5
    return Plot(rows, [group for group in rates if group not in rows], top, gaps)
