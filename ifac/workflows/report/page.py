"""Fills the reports' templates."""

import base64
from importlib.metadata import version

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ifac.core.rates import DRIFT, LEAST_ROWS
from ifac.policy.kinds import KINDS
from ifac.rules.rule import phrase
from ifac.workflows.audit.results import Audit
from ifac.workflows.evaluation.advice import advice
from ifac.workflows.evaluation.examples import LEAST_AVERAGED
from ifac.workflows.evaluation.figures import FINAL_HEADLINES, GROUP_RATES, HEADLINES
from ifac.workflows.evaluation.results import FOLLOWS, REVIEWERS, RIGHT, Evaluation
from ifac.workflows.gap_wording import gaps_in_words, hours_in_words, p_in_words
from ifac.workflows.report import plots


def render(evaluation: Evaluation, source: str) -> str:
    """The report as one HTML page that loads nothing else. `source` is the data's name in it."""
    spec = evaluation.spec
    return (
        _templates()
        .get_template("report.html")
        .render(
            evaluation=evaluation,
            spec=spec,
            source=source,
            settings=tomli_w.dumps(spec.as_dict(exclude_none=True)),
            advice=advice(evaluation),
            loads_plot=_embedded(plots.review_loads(evaluation)),
            rates_plot=_embedded(plots.rates_by_group(evaluation)),
            trade_offs_plot=_embedded(plots.trade_offs(evaluation)),
            kinds=KINDS,
            looks=plots.LOOKS,
            headlines=HEADLINES,
            final_headlines=FINAL_HEADLINES,
            follows=FOLLOWS,
            right=RIGHT,
            group_rates=GROUP_RATES,
            reviewers=REVIEWERS,
            least_averaged=LEAST_AVERAGED,
        )
    )


def render_audit(audit: Audit, source: str) -> str:
    """Like `render`. It names no group of under `LEAST_ROWS` people, whom that could point to."""
    shown = [each for each in audit.every_group() if each[1].rows >= LEAST_ROWS]
    ratios = {name: group for name, group, reference in shown if not reference}
    return (
        _templates()
        .get_template("audit.html")
        .render(
            audit=audit,
            source=source,
            shown=shown,
            hidden=len(list(audit.every_group())) - len(shown),
            ratios_plot=_embedded(plots.ratios_by_group(ratios)) if ratios else None,
            drift_limit=DRIFT,
        )
    )


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("ifac.workflows.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "figure": lambda value: "–" if value is None else f"{value:.3f}",
        "percent": lambda value: "–" if value is None else f"{value:.1%}",
        "thousands": "{:,}".format,
        "moment": "{:%Y-%m-%d %H:%M}".format,
        "phrase": phrase,
        "gaps": gaps_in_words,
        "p_value": p_in_words,
        "hours": hours_in_words,
        "group": lambda name: name.replace(",", ", "),
    }
    templates.globals |= {"version": version("ifac"), "least_rows": LEAST_ROWS}
    return templates


def _embedded(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plots.as_svg(figure)).decode()}"
