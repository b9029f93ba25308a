"""Writes the dashboards' JSON and the PrometheusRule: python -m monitoring.generate"""

import json
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from monitoring import dashboards

HERE = Path(__file__).parent
# Kustomize can put a file into a ConfigMap, but not into another resource's spec.
RULE = """\
# Written from monitoring/alerts.yml by `python -m monitoring.generate`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ifac
spec: {}
"""


def generated() -> dict[Path, str]:
    rules = json.dumps(yaml.safe_load((HERE / "alerts.yml").read_text()))
    files = {HERE.parent / "k8s/monitoring/prometheusrule.yaml": RULE.format(rules)}
    for make in (dashboards.fairness, dashboards.service):
        board = make().build()
        for number, panel in enumerate(board.panels or [], 1):
            panel.id_val = number
        text = JSONEncoder(sort_keys=True, indent=1).encode(board)
        files[HERE / f"grafana/dashboards/{make.__name__}.json"] = f"{text}\n"
    return files


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
