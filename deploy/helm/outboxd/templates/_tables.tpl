{{/* Takes (list PATH ENTRY), an entry of `mirror` or `reconcile`. Gives the arguments that choose its tables. */}}
{{- define "outboxd.tables" -}}
{{- $entry := index . 1 -}}
{{- if ne (list $entry.table $entry.tables $entry.all | compact | len) 1 -}}
{{- fail (printf "%s needs exactly one of table, tables and all" (index . 0)) -}}
{{- end -}}
{{- $entry.tables | default (list ($entry.table | default "--all")) | toJson -}}
{{- end }}

{{/* Takes (list ROOT COMPONENT ARGS ENTRY), an entry of `mirror` or `capture`. Gives its Deployment and Service. */}}
{{- define "outboxd.tableService" -}}
{{- $root := index . 0 -}}
{{- $id := list $root (index . 1) -}}
{{- $entry := index . 3 -}}
{{- $args := append (index . 2) (print "--listen=" (include "outboxd.listen" $root)) -}}
{{- $workload := dict
  "root" $root "component" (index . 1) "args" (concat $args ($entry.extraArgs | default list))
  "database" $entry.database "target" $entry.target "source" $entry.source "offline" (eq (index . 2 | first) "capture")
-}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "outboxd.deploymentMetadata" $id | nindent 2 }}
spec:
  replicas: {{ $entry.replicas | default 1 | int }}
  # One writer for each copy and one reader for each slot, during an upgrade too.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "outboxd.selectorLabels" $id | nindent 6 }}
  template:
    metadata:
      {{- include "outboxd.podMetadata" $workload | nindent 6 }}
    spec:
      {{- include "outboxd.podSettings" $workload | nindent 6 }}
      containers:
        {{- include "outboxd.listeningContainer" $workload | nindent 8 }}
          {{- include "outboxd.readinessProbe" $root | nindent 10 }}
{{- if $root.Values.service.enabled }}
---
# Its own, so that Prometheus gives it a job apart from the publishers'.
apiVersion: v1
kind: Service
metadata:
  {{- include "outboxd.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "outboxd.selectorLabels" $id | nindent 4 }}
  ports:
    - {name: http, port: {{ int $root.Values.listen.port }}}
{{- end }}
{{- end }}
