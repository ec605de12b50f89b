# outboxd as a native sidecar (Kubernetes 1.29 or later), without Helm. The application here is a Job that emits 1,000
# events and ends at once. The same initContainers and volumes serve a Deployment or a StatefulSet.
#
# It needs a migrated database, its URL in a Secret, and your own image and NATS address below:
#   kubectl create secret generic outbox-database --from-literal=url=postgresql://...
apiVersion: batch/v1
kind: Job
metadata:
  name: import-orders
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      # Longer than --drain-on-term.
      terminationGracePeriodSeconds: 30
      initContainers:
        - name: outboxd
          # This makes it a sidecar: it starts before the application, and gets SIGTERM once that has ended.
          restartPolicy: Always
          image: registry.example/outboxd:0.2.0
          imagePullPolicy: IfNotPresent
          args: [run, --drain-on-term=20s]
          env:
            - {name: OUTBOXD_DATABASE_URL_FILE, value: /etc/outboxd/secrets/database/url}
            - {name: OUTBOXD_LISTEN, value: "0.0.0.0:9477"}
            - {name: OUTBOXD_LOG_LEVEL, value: info}
            - {name: OUTBOXD_NATS_URL, value: "nats://nats:4222"}
          volumeMounts:
            - {name: outboxd-secrets, mountPath: /etc/outboxd/secrets, readOnly: true}
          ports:
            - {name: outboxd, containerPort: 9477}
          # /healthz needs neither server. Add no readinessProbe: it would make the whole pod unready in an outage.
          startupProbe:
            httpGet: {path: /healthz, port: 9477}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 9477}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: outboxd-secrets
          projected:
            defaultMode: 292 # 0444
            sources:
              - secret:
                  name: outbox-database
                  items:
                    - {key: url, path: database/url}
      containers:
        - name: app
          image: docker.io/library/postgres:17
          command:
            - psql
            - $(DATABASE_URL)
            - --command
            - SELECT count(outbox.emit('import', 'today', 'row.read', to_jsonb(n))) FROM generate_series(1, 1000) n
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: outbox-database, key: url}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
