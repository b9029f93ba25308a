apiVersion: 1
providers:
  - name: ifac
    folder: IFAC
    type: file
    options:
      path: /etc/grafana/dashboards
