"""Alert rules, and the source of the Grafana dashboards."""
