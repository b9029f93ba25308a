"""An evaluation's cost against its gap, the paper's Figures 3 and 5, and an audit's ratios."""

import io
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import astuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ifac.policy.kinds import KINDS
from ifac.workflows.audit.results import GroupAudit
from ifac.workflows.evaluation.figures import GROUP_RATES, HEADLINES, Figures
from ifac.workflows.evaluation.results import FOLLOWS, RIGHT, Evaluation

#: Okabe and Ito's colours, with a marker each, so that the plots also work without colour.
_COLOURS = ("#6b7280", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00")
LOOKS = {kind: (_COLOURS[at], "s^oDvP"[at]) for at, kind in enumerate(KINDS)}
_TITLES = {
    "pdr": "Positive decision rate",
    "fnr": "False negative rate",
    "fpr": "False positive rate",
    "abstention": "Sent to review",
}


def rates_by_group(evaluation: Evaluation) -> Figure:
    """Each group's final rates under each policy, with their intervals."""
    groups = evaluation.groups
    figure = Figure((11, 1.1 + 0.62 * len(groups)), layout="constrained")
    panels = figure.subplots(1, len(GROUP_RATES), sharey=True)
    for axes, name in zip(panels, GROUP_RATES, strict=True):
        for place, (kind, result) in enumerate(evaluation.policies.items()):
            figures = result.automated if name == "abstention" else result.final[FOLLOWS]
            rates = [getattr(figures.groups[group], name) for group in groups]
            value, lower, upper = np.array([(r.value, r.lower, r.upper) for r in rates], float).T
            height = np.arange(len(groups)) + (place - 1.5) * 0.19
            colour, marker = LOOKS[kind]
            axes.hlines(height, lower, upper, colour, linewidth=1.2)
            axes.plot(value, height, marker, color=colour, markersize=4.5, label=kind)
        for row in range(0, len(groups), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f4f6", zorder=0)
        _tidy(axes, _TITLES[name], "x")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    # Unparsed, or a dollar sign in a group's name would start a formula.
    panels[0].set_yticks(range(len(groups)), map(_label, groups), parse_math=False)
    _legend(figure, panels[0])
    return figure


def review_loads(evaluation: Evaluation) -> Figure:
    """Cost against the final PDR gap at each review load, for two reviewers."""
    base = evaluation.policies["full"]
    # Without labels for refusals there is no cost, and the price shows in the approvals.
    price = "approved" if base.final[FOLLOWS].pooled["cost"] is None else "cost"
    figure = Figure((11, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = {FOLLOWS: "Reviewers follow the recommendation", RIGHT: "Reviewers are right"}
    for axes, (reviewer, title) in zip(panels, titles.items(), strict=True):
        for kind, results in ({"full": {0.0: base}} | evaluation.review_loads).items():
            pooled = [result.final[reviewer].pooled for result in results.values()]
            x, y = np.array([(each["pdr_gap"], each[price]) for each in pooled], float).T
            colour, marker = LOOKS[kind]
            axes.plot(x, y, f"{marker}-", color=colour, label=kind, markersize=5)
            # For the first reviewer the points all but coincide, and their labels would too.
            if reviewer == RIGHT and kind != "full":
                for result, point in zip(results.values(), zip(x, y, strict=True), strict=True):
                    offset = {"textcoords": "offset points", "xytext": (6, -3)}
                    axes.annotate(
                        f"{result.reviewed:.0%}", point, color=colour, fontsize=8, **offset
                    )
        _tidy(axes, title, "y")
        axes.set_xlabel("Final PDR gap")
    panels[0].set_xlim(left=0)
    panels[0].set_ylabel("Cost of errors" if price == "cost" else "Share approved")
    _legend(figure, panels[0])
    return figure


def trade_offs(evaluation: Evaluation) -> Figure:
    """Accuracy and gaps against the coverage reached, for each unfair-reject weight."""
    figure = Figure((11, 3.7), layout="constrained")
    titles = {name: HEADLINES[name] for name in ("accuracy", "pdr_gap", "fnr_gap")}
    titles["pdr_std"] = "PDR standard deviation"
    panels = figure.subplots(1, len(titles))
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        for kind in ("full", "parity"):
            _curve(axes, [evaluation.policies[kind].automated], name, kind, "", *LOOKS[kind])
        for weight, points in evaluation.sweep.items():
            if weight is None:
                _curve(axes, points, name, "uncertainty", "-", *LOOKS["uncertainty"])
            else:
                shade = mpl.colors.to_hex(mpl.colormaps["Blues"](0.25 + 0.7 * weight))
                _curve(axes, points, name, f"standard, weight {weight:g}", "-", shade, "o")
        _tidy(axes, title, "y")
        axes.set_xlabel("Coverage")
    _legend(figure, panels[0])
    return figure


def ratios_by_group(groups: Mapping[str, GroupAudit]) -> Figure:
    """Each group's impact ratio and odds ratio, with their intervals."""
    figure = Figure((11, 0.8 + 0.36 * len(groups)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"impact_ratio": "Impact ratio", "odds_ratio": "Odds ratio, among alike people"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        ratios = [astuple(getattr(group, name)) for group in groups.values()]
        value, lower, upper = np.array(ratios, float).T
        axes.axvline(1, color="#1b2430", linewidth=0.8)
        axes.axvline(0.8, color=_COLOURS[5], linewidth=0.8, linestyle="--")
        axes.hlines(range(len(groups)), lower, upper, _COLOURS[2], linewidth=1.2)
        axes.plot(value, range(len(groups)), "o", color=_COLOURS[2], markersize=4.5)
        axes.set_xlim(0, 1.15 * np.nanmax([*value, 1.1]))
        _tidy(axes, title, "x")
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    panels[0].set_yticks(range(len(groups)), map(_label, groups), parse_math=False)
    return figure


def as_svg(figure: Figure) -> bytes:
    """The same figure always gives the same bytes."""
    file = io.BytesIO()
    # Text stays text, for the browser to draw in whatever script it is written.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def _curve(
    axes: Axes, points: list[Figures], name: str, label: str, line: str, colour: str, marker: str
) -> None:
    x, y = np.array([(p.pooled["coverage"], p.pooled[name]) for p in points], float).T
    axes.plot(x, y, marker + line, color=colour, label=label, markersize=4 if line else 7)


def _label(group: str) -> str:
    # A control character would make the whole image invalid XML.
    text = "".join(c if c.isprintable() else " " for c in group).replace(",", ", ")
    return textwrap.fill(text, 30, max_lines=3, placeholder="…")


def _tidy(axes: Axes, title: str, grid: str) -> None:
    axes.set_title(title, fontsize=10.5, fontweight="bold", loc="left")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9)
    axes.set_axisbelow(True)
    getattr(axes, f"{grid}axis").grid(color="#d9dce1", linewidth=0.6)


def _legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=7, frameon=False, fontsize=9)
