"""Fills the report's template."""

import base64
from importlib.metadata import version

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ifac.evaluation.examples import LEAST_AVERAGED
from ifac.evaluation.figures import GROUP_RATES, HEADLINES
from ifac.evaluation.protocol import REVIEWERS, Evaluation
from ifac.rates import LEAST_ROWS
from ifac.report import plots
from ifac.rules.rule import phrase


def render(evaluation: Evaluation, source: str) -> str:
    """`source` names the data."""
    templates = Environment(
        loader=PackageLoader("ifac.report"),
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
    }
    spec = evaluation.spec
    return templates.get_template("report.html").render(
        evaluation=evaluation,
        spec=spec,
        source=source,
        version=version("ifac"),
        settings=tomli_w.dumps(spec.model_dump(mode="json", exclude_none=True)),
        rates_plot=_embedded(plots.rates_by_group(evaluation)),
        trade_offs_plot=_embedded(plots.trade_offs(evaluation)),
        looks=plots.LOOKS,
        headlines=HEADLINES,
        group_rates=GROUP_RATES,
        reviewers=REVIEWERS,
        least_rows=LEAST_ROWS,
        least_averaged=LEAST_AVERAGED,
    )


def _embedded(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plots.as_svg(figure)).decode()}"
