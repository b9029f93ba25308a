apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ifac
spec:
  # The alert IfacDown looks for job="ifac", whatever prefix an overlay gives the Service.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: ifac}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: ifac-monitor-key, key: key}
