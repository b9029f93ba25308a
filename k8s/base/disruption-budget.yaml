apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ifac
spec:
  maxUnavailable: 1
  # While the database is down no pod is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ifac}
