apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ifac
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ifac}
  policyTypes: [Ingress, Egress]
  ingress:
    # From this namespace, and from those with the label: callers', Prometheus's, the ingress's.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {ifac-access: "true"}
      ports:
        - {port: http}
  egress:
    # DNS and PostgreSQL.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5432}
