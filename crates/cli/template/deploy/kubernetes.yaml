# Fill in IMAGE and BUCKET. Then, with Kubernetes 1.31 or later:
#
#   kubectl create secret generic {dns_name}-tokens \
#       --from-literal=control="$(openssl rand -hex 32)" --from-literal=read="$(openssl rand -hex 32)"
#   kubectl create secret generic {dns_name}-s3 --from-env-file="$HOME/s3.env"
#   kubectl apply --filename deploy/kubernetes.yaml
#
# That file sets AWS_REGION, and unless the pod has a role, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
#
# This is a Job, because a StatefulSet or a Deployment restarts its container whatever the exit code.
#
#   Exit code 0    The job has finished, or was stopped or cancelled. The Job is Complete.
#   Exit code 2    A restart would fail again, or take the checkpoints from a newer process. The Job is Failed.
#   Anything else  Exit code 1, a crash, a failed probe or an eviction. A new pod resumes from the newest checkpoint.
#
# Kubernetes waits 10 s before it replaces a pod, and doubles that each time, up to 10 minutes.
# A new Job starts at 10 s again. To upgrade, to roll back, or to start a job that has ended, make a new one:
#
#   kubectl delete job {dns_name} --cascade=foreground    # waits for the last checkpoint
#   kubectl apply --filename deploy/kubernetes.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: "{dns_name}"
  labels:
    app.kubernetes.io/name: "{dns_name}"
spec:
  # Failures count over the Job's whole life, so any lower limit would end a healthy job one day.
  backoffLimit: 2147483647
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: { containerName: job, operator: In, values: [2] }
  # The next pod starts only when the last one has ended.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "{dns_name}"
    spec:
      restartPolicy: Never
      # SIGTERM stops the job with a last checkpoint, and this is the time that it has for that.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: job
          image: IMAGE
          # After SIGTERM the job exits 0, so an eviction would complete the Job for good.
          # This shell passes the signal on, waits for the job, and then exits 143.
          command:
            - /bin/sh
            - -c
            - |
              trap 'kill $!; wait $!; exit 143' TERM
              /usr/local/bin/{name} "$@" &
              wait $!
            - sh
          args:
            - --ui=0.0.0.0:8081
            - --checkpoint-dir=s3://BUCKET/{name}/checkpoints
            - -Dexecution.checkpointing.savepoint-dir=s3://BUCKET/{name}/savepoints
            - -Dexecution.checkpointing.interval=10s
            # Half of the limit below. The rest is for snapshots, uploads and the job's own data.
            - -Dchainring.memory.budget=1g
            - -Dchainring.log.format=json
          env:
            - { name: CHAINRING_TOKEN_FILE, value: /run/tokens/control }
            - { name: CHAINRING_READ_TOKEN_FILE, value: /run/tokens/read }
            - { name: TMPDIR, value: /spill }
          envFrom:
            - secretRef: { name: "{dns_name}-s3" }
          ports:
            - { name: http, containerPort: 8081 }
          resources:
            requests: { cpu: "1", memory: 2Gi, ephemeral-storage: 20Gi }
            limits: { memory: 2Gi }
          # /healthz passes while state is being restored, so this only waits for the port to open.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            # A hung job cannot take a last checkpoint, so there is little to wait for.
            terminationGracePeriodSeconds: 15
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tokens, mountPath: /run/tokens, readOnly: true }
            - { name: spill, mountPath: /spill }
      volumes:
        - name: tokens
          secret: { secretName: "{dns_name}-tokens" }
        # For state that does not fit the budget. Allow four times the size of a full checkpoint.
        - name: spill
          emptyDir: { sizeLimit: 20Gi }
---
# One address for Prometheus and `kubectl port-forward`, whichever pod runs the job.
apiVersion: v1
kind: Service
metadata:
  name: "{dns_name}"
  labels:
    app.kubernetes.io/name: "{dns_name}"
spec:
  selector:
    app.kubernetes.io/name: "{dns_name}"
  # The metrics matter most while the job is not ready.
  publishNotReadyAddresses: true
  ports:
    - { name: http, port: 8081, targetPort: http }
