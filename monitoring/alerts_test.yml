# promtool test rules monitoring/alerts_test.yml
# Each test lists every alert that fires, so an unwanted one fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: drift fires once for all replicas, and for a replaced model only on its outcomes
    interval: 1m
    input_series:
      - &up {series: 'up{job="ifac", instance="a"}', values: 1x120}
      - &served {series: 'ifac_model_info{job="ifac", instance="a", model="new"}', values: 1x120}
      - {series: 'ifac_model_info{job="ifac", instance="b", model="new"}', values: 1x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="rose", rate="pdr"}', values: 4.1x120}
      - {series: 'ifac_drift_score{job="ifac", instance="b", model="new", group="rose", rate="pdr"}', values: 4.1x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="fell", rate="pdr"}', values: -4.1x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="fell", rate="recent_pdr"}', values: -5x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="just fell", rate="recent_pdr"}', values: -3.3x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="noise", rate="pdr"}', values: -3.9x120}
      - {series: 'ifac_drift_score{job="ifac", instance="b", model="new", group="noise", rate="pdr"}', values: -3.9x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="noise", rate="fnr"}', values: 3.9x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="new", group="noise", rate="recent_pdr"}', values: -3.1x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="old", group="fell", rate="pdr"}', values: -9x120}
      - {series: 'ifac_drift_score{job="ifac", instance="a", model="old", group="fell", rate="fnr"}', values: 4.1x120}
    promql_expr_test:
      - expr: &firing count without (job, severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="IfacPdrDrift", model="new", group="rose"}', value: 1}
          - {labels: '{alertname="IfacPdrDrift", model="new", group="fell"}', value: 1}
          - {labels: '{alertname="IfacPdrDrift", model="new", group="just fell"}', value: 1}
          - {labels: '{alertname="IfacFnrDrift", model="old", group="fell"}', value: 1}

  - name: a gap fires on evidence, among disclosed groups, and not at the stage base
    interval: 1m
    input_series:
      - *up
      - *served
      - {series: 'ifac_positive_decision_rate_lower{job="ifac", model="new", stage="final", group="a"}', values: 0.5x120}
      - {series: 'ifac_positive_decision_rate_upper{job="ifac", model="new", stage="final", group="b"}', values: 0.29x120}
      - {series: 'ifac_positive_decision_rate_lower{job="ifac", model="new", stage="automated", group="a"}', values: 0.5x120}
      - {series: 'ifac_positive_decision_rate_upper{job="ifac", model="new", stage="automated", group="b"}', values: 0.31x120}
      - {series: 'ifac_positive_decision_rate_upper{job="ifac", model="new", stage="automated", group="undisclosed"}', values: 0.1x120}
      - {series: 'ifac_positive_decision_rate_lower{job="ifac", model="new", stage="base", group="a"}', values: 0.9x120}
      - {series: 'ifac_positive_decision_rate_upper{job="ifac", model="new", stage="base", group="b"}', values: 0.1x120}
      - {series: 'ifac_false_negative_rate_lower{job="ifac", model="new", stage="automated", group="b"}', values: 0.6x120}
      - {series: 'ifac_false_negative_rate_upper{job="ifac", model="new", stage="automated", group="a"}', values: 0.39x120}
      - {series: 'ifac_false_negative_rate_lower{job="ifac", model="new", stage="final", group="b"}', values: 0.6x120}
      - {series: 'ifac_false_negative_rate_upper{job="ifac", model="new", stage="final", group="a"}', values: 0.41x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="IfacPdrGap", model="new", stage="final"}', value: 1}
          - {labels: '{alertname="IfacFnrGap", model="new", stage="automated"}', value: 1}

  - name: an impact ratio fires on evidence, at the final stage, and names its groups
    interval: 1m
    input_series:
      - *up
      - *served
      - {series: 'ifac_impact_ratio_upper{job="ifac", model="new", stage="final", group="low", reference="r"}', values: 0.79x120}
      - {series: 'ifac_impact_ratio_upper{job="ifac", model="new", stage="final", group="unsure", reference="r"}', values: 0.81x120}
      - {series: 'ifac_impact_ratio_upper{job="ifac", model="new", stage="final", group="undisclosed", reference="r"}', values: 0.5x120}
      - {series: 'ifac_impact_ratio_upper{job="ifac", model="new", stage="base", group="unsure", reference="r"}', values: 0.5x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="IfacImpactRatio", model="new", stage="final", group="low", reference="r"}', value: 1}

  - name: coverage fires when its whole interval is off target, on either side
    interval: 1m
    input_series:
      - *up
      - *served
      - {series: 'ifac_coverage_target{job="ifac", model="new", source="low"}', values: 0.8x120}
      - {series: 'ifac_coverage_upper{job="ifac", model="new", source="low"}', values: 0.74x120}
      - {series: 'ifac_coverage_target{job="ifac", model="new", source="high"}', values: 0.8x120}
      - {series: 'ifac_coverage_lower{job="ifac", model="new", source="high"}', values: 0.86x120}
      - {series: 'ifac_coverage_target{job="ifac", model="new", source="unsure"}', values: 0.8x120}
      - {series: 'ifac_coverage_lower{job="ifac", model="new", source="unsure"}', values: 0.5x120}
      - {series: 'ifac_coverage_upper{job="ifac", model="new", source="unsure"}', values: 0.76x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="IfacCoverageOffTarget", model="new", source="low"}', value: 1}
          - {labels: '{alertname="IfacCoverageOffTarget", model="new", source="high"}', value: 1}

  - name: unseen values fire on a share of all replicas' requests, not on a handful
    interval: 1m
    input_series:
      - *up
      - *served
      - {series: 'ifac_decisions_total{job="ifac", instance="a", model="new", source="online", reason="unseen_value"}', values: 0+3x120}
      - {series: 'ifac_decisions_total{job="ifac", instance="b", model="new", source="online", reason="fair_certain"}', values: 0+97x120}
      - {series: 'ifac_decisions_total{job="ifac", instance="a", model="new", source="rare", reason="unseen_value"}', values: 0+1x120}
      - {series: 'ifac_decisions_total{job="ifac", instance="b", model="new", source="rare", reason="fair_certain"}', values: 0+99x120}
      - {series: 'ifac_decisions_total{job="ifac", instance="a", model="new", source="few", reason="unseen_value"}', values: 0+0.1x120}
      - {series: 'ifac_unseen_rate_lower{job="ifac", instance="a", model="new", source="job"}', values: 0.03x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="IfacUnseenValues", model="new", source="online"}', value: 1}
          - {labels: '{alertname="IfacUnseenValues", model="new", source="job"}', value: 1}

  - name: a healthy service is quiet, with one replica away and its probes failing
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="ifac", instance="b"}', values: 0x120}
      - {series: 'ifac_database_up{job="ifac", instance="a"}', values: 1x120}
      - {series: 'ifac_review_queue_age_seconds{job="ifac", instance="a"}', values: 500000x120}
      - {series: 'ifac_review_queue_age_seconds{job="ifac", instance="c"}', values: 500000x120}
      - &answered {series: 'ifac_requests_total{job="ifac", route="/predict", status="200"}', values: 0+1000x120}
      - {series: 'ifac_requests_total{job="ifac", route="/predict", status="422"}', values: 0+100x120}
      - {series: 'ifac_requests_total{job="ifac", route="/predict", status="429"}', values: 0+5x120}
      - {series: 'ifac_requests_total{job="ifac", route="/predict", status="503"}', values: 0+5x120}
      - {series: 'ifac_requests_total{job="ifac", route="/readyz", status="503"}', values: 0+100x120}
      - {series: 'ifac_request_duration_seconds_bucket{job="ifac", route="/predict", le="0.25"}', values: 0+995x120}
      - &within {series: 'ifac_request_duration_seconds_bucket{job="ifac", route="/predict", le="1"}', values: 0+1000x120}
      - &all {series: 'ifac_request_duration_seconds_bucket{job="ifac", route="/predict", le="+Inf"}', values: 0+1000x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m, exp_samples: []}

  - name: an unhealthy service
    interval: 1m
    input_series:
      - *up
      - {series: 'ifac_database_up{job="ifac", instance="a"}', values: 1x120}
      - {series: 'ifac_database_up{job="ifac", instance="b"}', values: 0x120}
      - {series: 'ifac_database_writable{job="ifac", instance="b"}', values: 0x120}
      - {series: 'ifac_review_queue_age_seconds{job="ifac", instance="a"}', values: 700000x120}
      - *answered
      - {series: 'ifac_requests_total{job="ifac", route="/predict", status="429"}', values: 0+20x120}
      - {series: 'ifac_requests_total{job="ifac", route="/predict", status="503"}', values: 0+20x120}
      - {series: 'ifac_request_duration_seconds_bucket{job="ifac", route="/predict", le="0.25"}', values: 0+980x120}
      - *within
      - *all
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="IfacDatabaseDown"}', value: 1}
          - {labels: '{alertname="IfacReviewsWaiting"}', value: 1}
          - {labels: '{alertname="IfacErrors"}', value: 1}
          - {labels: '{alertname="IfacOverloaded"}', value: 1}
          - {labels: '{alertname="IfacSlow"}', value: 1}

  - name: a database that takes no writes, and so no traffic
    interval: 1m
    input_series:
      - *up
      - {series: 'ifac_database_up{job="ifac", instance="a"}', values: 1x10}
      - {series: 'ifac_database_writable{job="ifac", instance="a"}', values: 1 1 0x8}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="IfacDatabaseUnwritable"}', value: 1}]}

  - name: every replica is down, and then gone
    interval: 1m
    input_series:
      - {series: 'up{job="ifac", instance="a"}', values: 0x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: &down [{labels: '{alertname="IfacDown"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: *down}
