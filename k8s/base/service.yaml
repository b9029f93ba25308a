apiVersion: v1
kind: Service
metadata:
  name: ifac
  labels: {app.kubernetes.io/name: ifac}
spec:
  selector: {app.kubernetes.io/name: ifac}
  ports:
    - {name: http, port: 3000, targetPort: http}
