# The dashboards, with the label that Grafana's sidecar looks for. k8s/monitoring includes this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: ifac-dashboards
    files:
      - grafana/dashboards/fairness.json
      - grafana/dashboards/service.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
