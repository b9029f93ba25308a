apiVersion: apps/v1
kind: Deployment
metadata:
  name: ifac
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels: {app.kubernetes.io/name: ifac}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ifac}
    spec:
      automountServiceAccountToken: false
      # The Service's name would otherwise put IFAC_PORT and others among our settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ifac}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ifac}
      containers:
        - name: ifac
          # An image with the model in it, so that a rollout or an undo changes both together.
          image: ifac
          # A replica migrates the database as it starts, under a lock that the others wait for.
          command: [ifac, serve, /model, --host, 0.0.0.0, --port, "3000"]
          env:
            - name: IFAC_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: ifac-database, key: url}
            - {name: IFAC_REQUIRE_POSTGRES, value: "true"}
            - {name: IFAC_KEYS_FILE, value: /etc/ifac/ifac-keys.toml}
          ports:
            - {name: http, containerPort: 3000}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Long enough for the server to replace a dead worker first.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep arriving until every node has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            # The second core is for jobs.
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /etc/ifac, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: ifac-keys}
        - name: tmp
          emptyDir: {}
