"""The two dashboards. Rates are the same on every replica and take `max`; counters are summed."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models.common import DataSourceRef, TooltipDisplayMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DynamicConfigValue,
    FieldColorModeId,
    VariableRefresh,
    VariableSort,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
SERVICE = 'namespace=~"$namespace", job="$job"'
MODEL = f'{SERVICE}, model="$model", source="$source"'
GROUP = f'{MODEL}, group=~"$group"'
STAGE = 'stage="$stage"'
CALLS = f'{SERVICE}, route!~"/livez|/readyz|/metrics"'
SHARE = "percentunit"


def fairness() -> dashboard.Dashboard:
    board = _board("ifac-fairness", "IFAC fairness", "now-7d")
    # Grafana opens on a list's first entry: the served model, its requests, and `final`.
    board.with_variable(
        dashboard.CustomVariable("versions").values("served : model_info,all : coverage_target")
    )
    now = f"query_result(max by (model) (ifac_${{versions}}{{{SERVICE}}}))"
    board.with_variable(_variable("model", "").query(now).regex('/model="([^"]*)"/'))
    sources = _variable("source", f'ifac_coverage_target{{{SERVICE}, model="$model"}}')
    board.with_variable(sources.sort(VariableSort.ALPHABETICAL_DESC))
    stages = _variable("stage", f"ifac_positive_decision_rate_cases{{{MODEL}}}")
    board.with_variable(stages.sort(VariableSort.ALPHABETICAL_DESC))
    groups = _variable("group", f"ifac_abstention_rate_cases{{{MODEL}}}")
    board.with_variable(groups.multi(True).include_all(True))

    board.with_row(dashboard.Row("Final decisions, against the reference group"))
    final = f'{GROUP}, stage="final"'
    alone = f'max by (column, value) (ifac_column_impact_ratio{{{MODEL}, stage="final"}})'
    expected = {
        "{{group}}, expected": f"max by (group) (ifac_expected_bad_outcome_rate{{{final}}})"
    }
    for panel in (
        _graph("Impact ratio", "none", _by("group", "impact_ratio", final)),
        _graph("Impact ratio by column", "none", {"{{column}}={{value}}": alone}),
        _graph(
            "Bad outcomes among the approved",
            SHARE,
            _by("group", "bad_outcome_rate", final) | expected,
        ),
    ):
        board.with_panel(panel)

    board.with_row(dashboard.Row("Gaps: the highest group's rate less the lowest's"))
    for name in ("pdr", "fnr", "fpr"):
        gaps = f'max by (stage, highest, lowest) (ifac_rate_gap_groups{{{MODEL}, rate="{name}"}})'
        legend = "{{stage}}: {{highest}} less {{lowest}}"
        board.with_panel(_graph(f"{name.upper()} gap", SHARE, {legend: gaps}).span(6))
    ratio = _graph("Four-fifths ratio", "none", _by("stage", "four_fifths_ratio", MODEL))
    board.with_panel(ratio.description("Between the two groups of the PDR gap.").span(6))

    board.with_row(dashboard.Row("Drift from the baseline, in standard errors"))
    for name, title in (("pdr", "PDR"), ("recent_pdr", "PDR, latest decisions"), ("fnr", "FNR")):
        scores = _by("group", "drift_score", f'{GROUP}, rate="{name}"')
        board.with_panel(_graph(title, "none", scores).axis_centered_zero(True))

    board.with_row(dashboard.Row("Coverage, reviews and inputs"))
    target = {"target": f"max(ifac_coverage_target{{{MODEL}}})"}
    for panel in (
        _banded("Coverage", "coverage", MODEL, target),
        _graph("Abstention rate", SHARE, _by("group", "abstention_rate", GROUP)),
        _graph("Decisions by reason", "ops", _per_second("reason", "decisions", MODEL)),
        _graph("Most matched rules", "short", _top("rule", "rule_hits")),
        _graph("Input drift (PSI)", "none", _top("feature", "input_drift")),
        _banded("Unseen values", "unseen_rate", MODEL, {}),
        _graph("Overruled by reviewers", SHARE, _by("group", "overrule_rate", GROUP)).span(12),
        _graph("Decisions with an outcome", SHARE, _by("decision", "outcome_share", MODEL))
        .description("When these two differ, the FNR and the FPR are undefined.")
        .span(12),
    ):
        board.with_panel(panel)

    board.with_row(dashboard.Row("$group").repeat("group"))
    for title, metric in (("PDR", "positive_decision_rate"), ("FNR", "false_negative_rate")):
        labels = f"{GROUP}, {STAGE}"
        baseline = {"baseline": f"max(ifac_{metric}_baseline{{{labels}}})"}
        board.with_panel(_banded(f"{title} at $stage", metric, labels, baseline).span(5))
        board.with_panel(_graph(f"{title} by stage", SHARE, _by("stage", metric, GROUP)).span(5))
    baseline = {"baseline": f"max(ifac_abstention_rate_baseline{{{GROUP}}})"}
    return board.with_panel(_banded("Abstention", "abstention_rate", GROUP, baseline).span(4))


def service() -> dashboard.Dashboard:
    board = _board("ifac-service", "IFAC service", "now-6h")
    for title, unit, query in (
        ("Replicas up", "none", f"sum(up{{{SERVICE}}})"),
        ("Replicas that can log", "none", f"sum(ifac_database_writable{{{SERVICE}}})"),
        ("Paused", "bool_yes_no", f"max(ifac_paused{{{SERVICE}}})"),
        ("Open cases", "short", f"max(ifac_review_queue_length{{{SERVICE}}})"),
    ):
        panel = stat.Panel().title(title).unit(unit).datasource(SOURCE).span(6).height(4)
        plain = dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("text")
        target = prometheus.Dataquery().expr(query).instant().ref_id("A")
        board.with_panel(panel.color_scheme(plain).with_target(target))
    latency = f'ifac_request_duration_seconds_bucket{{{SERVICE}, route="/predict"}}'
    buckets = f"sum by (le) (rate({latency}[$__rate_interval]))"
    quantiles = {f"p{q}": f"histogram_quantile(0.{q}, {buckets})" for q in (50, 95, 99)}
    oldest = {"age": f"max(ifac_review_queue_age_seconds{{{SERVICE}}})"}
    models = {"{{model}}": f"sum by (model) (ifac_model_info{{{SERVICE}}})"}
    for graph in (
        _graph("Requests by route", "reqps", _per_second("route", "requests", CALLS)),
        _graph("Requests by status", "reqps", _per_second("status", "requests", CALLS)),
        _graph("Requests by replica", "reqps", _per_second("instance", "requests", CALLS)),
        _graph("/predict latency", "s", quantiles),
        _graph("Decisions by action", "ops", _per_second("action", "decisions", SERVICE)),
        _graph("Decisions by source", "ops", _per_second("source", "decisions", SERVICE)),
        _graph("Replicas by model", "none", models).span(12),
        _graph("Oldest open case", "s", oldest).span(12),
    ):
        board.with_panel(graph)
    return board


def _board(uid: str, title: str, since: str) -> dashboard.Dashboard:
    board = dashboard.Dashboard(title).uid(uid).tags(["ifac"]).time(since, "now").refresh("1m")
    # Outside Kubernetes there is no such label, which `.*` also matches.
    namespace = _variable("namespace", "ifac_model_info").include_all(True).all_value(".*")
    return (
        board.tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(namespace)
        .with_variable(_variable("job", 'ifac_model_info{namespace=~"$namespace"}'))
    )


def _variable(label: str, series: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).query(f"label_values({series}, {label})")
    return variable.datasource(SOURCE).refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def _by(label: str, metric: str, labels: str) -> dict[str, str]:
    return {"{{" + label + "}}": f"max by ({label}) (ifac_{metric}{{{labels}}})"}


def _top(label: str, metric: str) -> dict[str, str]:
    return {legend: f"topk(10, {query})" for legend, query in _by(label, metric, MODEL).items()}


def _per_second(label: str, counter: str, labels: str) -> dict[str, str]:
    query = f"sum by ({label}) (rate(ifac_{counter}_total{{{labels}}}[$__rate_interval]))"
    return {"{{" + label + "}}": query}


def _graph(title: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    """`queries` are by legend."""
    panel = timeseries.Panel().title(title).unit(unit).datasource(SOURCE).span(8).height(8)
    panel.legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    for name, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(query).legend_format(legend).ref_id(name))
    return panel


def _banded(title: str, metric: str, labels: str, dashed: dict[str, str]) -> timeseries.Panel:
    """A rate inside its 95% interval, with dashed lines to compare it with."""
    ends = {"rate": "", "lower": "_lower", "upper": "_upper"}
    queries = {name: f"max(ifac_{metric}{end}{{{labels}}})" for name, end in ends.items()}
    panel = _graph(title, SHARE, queries | dashed)
    blue: dict[str, object] = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    edge = blue | {"custom.lineWidth": 0}
    styles: dict[str, dict[str, object]] = {
        "rate": blue,
        "lower": edge,
        "upper": edge | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20},
        **{name: {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}} for name in dashed},
    }
    for name, style in styles.items():
        panel.override_by_name(name, [DynamicConfigValue(*each) for each in style.items()])
    return panel
