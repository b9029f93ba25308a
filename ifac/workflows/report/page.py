"""Fills the report's template."""

import base64
from importlib.metadata import version

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ifac.core.rates import LEAST_ROWS
from ifac.policy.kinds import KINDS
from ifac.rules.rule import phrase
from ifac.workflows.comparisons import gaps_in_words
from ifac.workflows.evaluation.advice import advice
from ifac.workflows.evaluation.examples import LEAST_AVERAGED
from ifac.workflows.evaluation.figures import FINAL_HEADLINES, GROUP_RATES, HEADLINES
from ifac.workflows.evaluation.results import FOLLOWS, REVIEWERS, RIGHT, Evaluation
from ifac.workflows.report import plots


def render(evaluation: Evaluation, source: str) -> str:
    """The report as one HTML page that loads nothing else. `source` is the data's name in it."""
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
        "phrase": phrase,
        "gaps": gaps_in_words,
        "group": lambda name: name.replace(",", ", "),
    }
    spec = evaluation.spec
    return templates.get_template("report.html").render(
        evaluation=evaluation,
        spec=spec,
        source=source,
        version=version("ifac"),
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
        least_rows=LEAST_ROWS,
        least_averaged=LEAST_AVERAGED,
    )


def _embedded(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plots.as_svg(figure)).decode()}"
