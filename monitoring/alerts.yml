# Every replica reports the same rates, so rules take their max. Counters are summed.
# After a change, `python -m monitoring.generate` brings the PrometheusRule in k8s/ up to date.
groups:
  - name: ifac-fairness
    rules:
      # The score is in standard errors of the window and the baseline together. The latest
      # decisions have a lower limit, for falls only. loadtests/drift.py measures both limits.
      - alert: IfacPdrDrift
        expr: |
          max without (instance, pod, rate) (
            abs(ifac_drift_score{rate="pdr"}) > 4 or -ifac_drift_score{rate="recent_pdr"} > 3.2
          )
          and on (namespace, job, model) ifac_model_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The positive decision rate of {{ $labels.group }} has left its baseline"
          runbook: >-
            On the fairness dashboard, compare the three stages and the input drift. If `base` moved
            too, the inputs changed: look for a changed caller or upstream field. If only
            `automated` moved, look at the rule hits. PUT /pause sends every case to review while you
            look. If the population has really changed, fit again.

      # Also for replaced models: their outcomes keep arriving, and their decisions still stand.
      - alert: IfacFnrDrift
        expr: max without (instance, pod, rate) (abs(ifac_drift_score{rate="fnr"})) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The false negative rate of {{ $labels.group }} has left its baseline"
          runbook: >-
            Fit again on recent outcomes, and if the rate rose, have the group's refusals reviewed.
            This does not fire while outcomes depend on the decision: see ifac_outcomes_skewed.

      # A new model resets the baselines, so a gap that grows with each one raises no drift alert.
      # These two fire when even the nearest ends of two groups' intervals are too far apart.
      - alert: IfacPdrGap
        expr: |
          max without (instance, pod, group) (
            ifac_positive_decision_rate_lower{stage!="base", group!~"undisclosed|unseen"}
          ) - min without (instance, pod, group) (
            ifac_positive_decision_rate_upper{stage!="base", group!~"undisclosed|unseen"}
          ) > 0.2
          and on (namespace, job, model) ifac_model_info
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The PDR gap at the stage {{ $labels.stage }} is above its limit"
          runbook: >-
            ifac_rate_gap_groups names the groups at the two ends. If `ifac fit` printed that gap, it is
            the model's own: fit with the `parity` policy and `max_pdr_gap`. If only `final` is
            above the limit, the gap comes from the review queue: see ifac_overrule_rate.

      - alert: IfacFnrGap
        expr: |
          max without (instance, pod, group) (
            ifac_false_negative_rate_lower{stage!="base", group!~"undisclosed|unseen"}
          ) - min without (instance, pod, group) (
            ifac_false_negative_rate_upper{stage!="base", group!~"undisclosed|unseen"}
          ) > 0.2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The FNR gap at the stage {{ $labels.stage }} is above its limit"
          runbook: >-
            ifac_rate_gap_groups names the groups at the two ends. Fit with the `parity` policy and
            `max_fnr_gap`.

      - alert: IfacImpactRatio
        expr: |
          max without (instance, pod) (
            ifac_impact_ratio_upper{stage="final", group!~"undisclosed|unseen"}
          ) < 0.8
          and on (namespace, job, model) ifac_model_info
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is approved under 0.8 times as often as {{ $labels.reference }}"
          runbook: >-
            Open cases are not in `final`, so look at the queue first. If `ifac fit` printed the same
            ratio, it is the model's own: fit with the `parity` policy and `min_impact_ratio`.

      - alert: IfacCoverageOffTarget
        expr: |
          max without (instance, pod) (
            ifac_coverage_target - ifac_coverage_upper > 0.05
            or ifac_coverage_lower - ifac_coverage_target > 0.05
          )
          and on (namespace, job, model) ifac_model_info
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Coverage of {{ $labels.model }} is more than 0.05 from its target"
          runbook: >-
            The dashboard's decisions by reason show which kind of abstention changed. A pause or
            unseen values lower coverage for as long as they are in the window. Otherwise the
            model's confidence has shifted: fit again, so that the thresholds are calibrated anew.

      # The counters show a fresh rise. The window's rate shows a job that ended between two scrapes.
      - alert: IfacUnseenValues
        expr: |
          (
            (sum by (namespace, job, model, source) (increase(ifac_decisions_total{reason="unseen_value"}[1h])) > 10)
            / sum by (namespace, job, model, source) (increase(ifac_decisions_total[1h])) > 0.02
            or max by (namespace, job, model, source) (ifac_unseen_rate_lower) > 0.02
          )
          and on (namespace, job, model) ifac_model_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 2% of {{ $labels.source }} requests hold a value that the model never saw"
          runbook: >-
            These cases are abstained from, and each one's explanation names the column. A renamed
            category or a field that is now empty is the caller's to fix. A category that is really
            new needs a new fit.

      - alert: IfacReviewsWaiting
        expr: max without (instance, pod) (ifac_review_queue_age_seconds) > 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A case has waited over a week for a reviewer
          runbook: >-
            The groups that are abstained from most wait most, so a backlog is itself a disparity.
            Add reviewers, or fit with a higher `coverage`.

  - name: ifac-service
    rules:
      - alert: IfacDown
        expr: max by (namespace, job) (up{job="ifac"}) == 0 or absent(up{job="ifac"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped, so no other alert can fire
          runbook: >-
            See the error on Prometheus's targets page. A 401 or 403 means that its key is revoked
            or lacks the monitor role. Otherwise the replica's last log line says why it stopped.

      - alert: IfacDatabaseDown
        expr: min without (instance, pod) (ifac_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot read the decision log
          runbook: >-
            The replica answers 503 and decides nothing, and its log gives the database's error.
            Check the database and the network policy. The service recovers without a restart.

      # Unready replicas get no traffic, so there are no failed requests to count.
      - alert: IfacDatabaseUnwritable
        expr: min without (instance, pod) (ifac_database_writable + (1 - ifac_database_up)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica can read the decision log, but cannot write to it
          runbook: >-
            The replica is unready and decides nothing, and its log gives the database's error.
            Look for a full disk, a standby in the primary's place, or a lock that is held. The
            service recovers without a restart.

      - alert: IfacErrors
        expr: |
          sum by (namespace, job) (rate(ifac_requests_total{status=~"5..", route!~"/livez|/readyz|/metrics|/v2/.*(live|ready)"}[5m]))
          / sum by (namespace, job) (rate(ifac_requests_total{route!~"/livez|/readyz|/metrics|/v2/.*(live|ready)"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail
          runbook: >-
            A 503 means that the decision log cannot be written: check the database's disk and
            locks. A 500 is a fault, and its log line has the request id and the trace. If it began
            with a rollout, roll back.

      - alert: IfacOverloaded
        expr: |
          sum by (namespace, job) (rate(ifac_requests_total{status="429"}[5m]))
          / sum by (namespace, job) (rate(ifac_requests_total{route!~"/livez|/readyz|/metrics|/v2/.*(live|ready)"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests are turned away with 429
          runbook: >-
            Add replicas, or raise the autoscaler's maximum. If the replicas' CPU is not busy, they
            are waiting for the database. Bulk callers should use POST /jobs.

      - alert: IfacSlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(ifac_request_duration_seconds_bucket{route="/predict"}[5m]))
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One /predict request in a hundred takes over 250 ms
          runbook: >-
            Every answer waits for a commit, so look at the database's disk first, then at CPU
            throttling of the replicas.
