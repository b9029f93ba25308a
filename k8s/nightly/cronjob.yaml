# Scores a file as a job of the service, so that its decisions are logged and monitored.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ifac-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # Each try rides out an outage of ten minutes.
      backoffLimit: 6
      activeDeadlineSeconds: 21600
      podFailurePolicy:
        rules:
          # Some rows were bad, or most unseen. The result is written, and another try would give the same.
          - action: FailJob
            onExitCodes: {operator: In, values: [3]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: ifac-nightly}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: score
              image: ifac
              command:
                - ifac
                - score
                - --server
                - http://ifac:3000
                - /batch/input.parquet
                - --out
                - /batch/decisions/$(RUN).parquet
                # A retry takes up the same job, so nobody is decided twice.
                - --idempotency-key
                - $(RUN)
              env:
                - name: RUN
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
                - name: IFAC_KEY
                  valueFrom:
                    secretKeyRef: {name: ifac-nightly-key, key: key}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {cpu: "1", memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: batch, mountPath: /batch}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: batch
              persistentVolumeClaim: {claimName: ifac-batch}
            - name: tmp
              emptyDir: {}
