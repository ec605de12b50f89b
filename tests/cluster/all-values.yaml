# Every option of the chart turned on.
database:
  existingSecret: database
  urlKey: uri
  passwordKey: password
  tls: {existingSecret: database-tls, certKey: tls.crt, keyKey: tls.key, mode: verify-ca}
schema: shop
schemas: [tenant_*, shop]
databases: [eu_*]
nats:
  url: tls://a:4222,tls://b:4222
  domain: hub
  inboxPrefix: _OUTBOX
  auth: {existingSecret: nats, userKey: user, passwordKey: password}
  tls: {existingSecret: nats-tls, certKey: tls.crt, keyKey: tls.key}
image:
  repository: registry.example/outboxd
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
imagePullSecrets: [{name: registry}]
settings:
  stream: ORDERS
  subject: shop.{aggregate_type}.{event_type}
  source: /shop/$(HOME)
  create_stream: false
  stream_replicas: 3
  stream_max_age: 14d
  stream_max_bytes: 10737418240
  max_event_bytes: 1000000
  resend_window: 5m
  on_loss: continue
  retention: forever
  retention_max: 60d
  allow_reset: true
  hold_consumers: "*"
grants:
  shop: [writer, consumer]
  relay: [publisher]
migration:
  database: {existingSecret: owner}
  lanes: 32
logLevel: debug
lease: 6s
ui: true
listen: {host: "::", port: 9000}
extraArgs: [--ack-timeout=5s]
deployment:
  replicas: 3
  annotations: {reloader.stakater.com/auto: "true"}
  topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]
podDisruptionBudget: {maxUnavailable: 50%}
service: {annotations: {team: shop}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
networkPolicy:
  enabled: true
  ingressFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
verify: {enabled: true, since: 25h, repair: true, database: {existingSecret: operator}, extraArgs: [--json]}
mirror:
  accounts: {table: public.accounts, target: {existingSecret: copy}}
  odd: {table: '"Odd: name"', target: {existingSecret: copy, urlKey: uri}, database: {existingSecret: operator}}
  legacy:
    tables: [a, b]
    target: {host: copies, name: copy, existingSecret: copier, userKey: username, passwordKey: password}
    source: {existingSecret: legacy}
capture:
  legacy:
    tables: [a, b]
    source: {host: legacy, port: 5433, name: erp, user: reader, existingSecret: legacy, passwordKey: password}
    exclude: [a.secret, b.secret]
    name: erp
    publication: erp
    replicas: 2
reconcile:
  legacy: {all: true, target: {existingSecret: copy}, source: {existingSecret: legacy}}
  accounts: {table: public.accounts, target: {existingSecret: copy}, schedule: "@hourly", repair: true}
  odd: {table: '"Odd: name"', target: {existingSecret: copy, urlKey: uri}}
serviceAccountName: default
priorityClassName: system-cluster-critical
commonLabels: {cost-centre: "7", app.kubernetes.io/instance: must-not-win}
podLabels: {team: shop, app.kubernetes.io/name: must-not-win}
podAnnotations: {team: shop}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
extraEnv: [{name: PGAPPNAME, value: shop}]
extraVolumes: [{name: more, configMap: {name: more}}]
extraVolumeMounts: [{name: more, mountPath: /more}]
