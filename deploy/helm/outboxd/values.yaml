# Only image.repository, database and nats.url are required. The chart creates no Secret and takes no secret as a value.
# Secrets are mounted as files, which outboxd reads again at each reconnect, so rotating one needs no restart.

database:
  # The Secret of the publishers. It holds their URL, unless the parts below are given.
  existingSecret: ""
  urlKey: url
  # In place of a URL: host, user, database name and, optionally, port. Each is a value, or a key of the Secret.
  host: ""
  hostKey: ""
  port: 0
  portKey: ""
  user: ""
  userKey: ""
  name: ""
  nameKey: ""
  # The key of a password in that Secret, when the URL has none.
  passwordKey: ""
  tls:
    # A Secret with the CA and, optionally, a client certificate and its key.
    existingSecret: ""
    # require, verify-ca or verify-full; the URL cannot weaken it. Without a CA, verify-full trusts the public ones.
    # When empty and the Secret is given, it is verify-full, which the URL may lower to require.
    mode: ""
    caKey: ca.crt
    certKey: ""
    keyKey: ""

# The outbox's schema, for every command. `outbox` when empty.
schema: ""
# Patterns with *, such as tenant_*. The publishers, the migration and `helm test` then take every outbox that matches,
# on the server of `database`. The other commands keep to `schema`.
schemas: []
databases: []

nats:
  # One URL or a comma-separated list, without credentials.
  url: ""
  domain: ""
  # Stands for $JS.API, where JetStream is imported from another account. Not together with domain.
  apiPrefix: ""
  inboxPrefix: ""
  auth:
    # A Secret with credentials. Name the keys of one method: user and password, token, NKey seed or creds file.
    existingSecret: ""
    userKey: ""
    passwordKey: ""
    tokenKey: ""
    nkeyKey: ""
    credsKey: ""
  tls:
    # A Secret with the CA and, optionally, a client certificate and its key.
    # A tls:// URL with a public certificate needs none: the image has a CA bundle.
    existingSecret: ""
    caKey: ca.crt
    certKey: ""
    keyKey: ""

image:
  # Where you pushed the result of `make image`. global.imageRegistry replaces or adds its registry.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Settings that all publishers share. The migration Job stores them in the database, for example
#   settings: {stream: ORDERS, retention: 14d}
# Removing one here leaves its stored value as it is.
settings: {}

# Access levels (writer, publisher, operator, consumer) that the migration Job gives to existing roles, for example
#   grants: {shop: [writer], outboxd: [publisher]}
# Removing one here revokes nothing.
grants: {}

migration:
  enabled: true
  # Credentials of the schema's owner, with the fields of `database` other than tls. Those of `database` when empty.
  # With user or userKey, it takes the host, port and name that it leaves out from there too.
  database: {}
  # Fixed at the first installation. 0 takes the program's default.
  lanes: 0
  # Set one to null to remove it. For Argo CD, add argocd.argoproj.io/hook and its kin.
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  # `migrate` gives up on a busy lock rather than hold up the application, so it may need several tries.
  backoffLimit: 6
  activeDeadlineSeconds: 900

# Settings of each publisher, in the Deployment or as a sidecar.
logLevel: info
# Such as 5s. The program's default when empty, which is longer with `schemas` or `databases`.
lease: ""
# The read-only page, which has no login. true: for `kubectl port-forward` only. cluster: for all who reach the port.
ui: false
listen:
  # "::" on a cluster whose pods have IPv6 addresses.
  host: 0.0.0.0
  port: 9477
# More arguments for `outboxd run`.
extraArgs: []

deployment:
  # Turn this off when sidecars do the publishing.
  enabled: true
  replicas: 2
  # For every Deployment of the chart.
  annotations: {}
  terminationGracePeriodSeconds: 30
  # Prefer other nodes and zones. Replaced by topologySpreadConstraints when those are given.
  spread: true
  topologySpreadConstraints: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

sidecar:
  # How long a sidecar goes on sending after the application has ended.
  # Keep it below the pod's terminationGracePeriodSeconds, less the application's own time to stop.
  drainOnTerm: 20s

service:
  enabled: true
  annotations: {}

# These two need the Prometheus Operator's resource definitions.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Peers that may reach listen.port. Nobody when empty; the kubelet's probes always pass.
  ingressFrom: []
  # Rules for the way out, besides DNS. The default allows the usual ports of PostgreSQL, PgBouncer and NATS.
  egress:
    - ports:
        - {port: 5432, protocol: TCP}
        - {port: 6432, protocol: TCP}
        - {port: 4222, protocol: TCP}

# Compare the outbox with the stream on a schedule. A finding fails the Job.
verify:
  enabled: false
  schedule: "17 3 * * *"
  # Check only the events of this last span, such as 25h. All that are kept when empty.
  since: ""
  repair: false
  # Other credentials, as in `migration`.
  database: {}
  activeDeadlineSeconds: 21600
  extraArgs: []

# One Deployment for each entry, which folds tables' events into another database.
# `target` and `source` have the fields of `database` other than tls. All of their Secrets are mounted, at
# /etc/outboxd/target and /etc/outboxd/source.
mirror: {}
#  bank:
#    tables: [public.accounts, public.transfers]       # or `table: NAME`, or `all: true`
#    target: {existingSecret: replica}
#    source: {existingSecret: legacy}                  # only for captured tables
#    database: {}
#    extraArgs: []

# One Deployment for each entry, which turns another database's write-ahead log into events.
capture: {}
#  legacy:
#    tables: [public.accounts]
#    source: {existingSecret: legacy}
#    exclude: [public.accounts.password_hash]
#    name: ""
#    publication: ""
#    replicas: 1                                       # a second stands by
#    database: {}
#    extraArgs: []

# One CronJob for each entry, which compares tables with their copies. A finding fails the Job.
reconcile: {}
#  bank:
#    tables: [public.accounts, public.transfers]       # tables, target and source are as in `mirror`
#    target: {existingSecret: replica}
#    schedule: "43 3 * * *"
#    repair: false
#    database: {}
#    activeDeadlineSeconds: 21600
#    extraArgs: []

# The rest applies to every pod of the chart. Sidecars take what belongs to a container, and extraVolumes.
resources:
  requests: {cpu: 20m, memory: 32Mi}
  # No CPU limit: throttling would add to the delay of every event.
  limits: {memory: 128Mi}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
# An existing account. outboxd never talks to the Kubernetes API, and no token is mounted.
serviceAccountName: ""
priorityClassName: ""
# For every resource and pod.
commonLabels: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
nameOverride: ""
fullnameOverride: ""
