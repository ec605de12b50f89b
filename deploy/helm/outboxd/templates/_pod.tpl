{{- define "outboxd.podMetadata" -}}
{{- $labels := include "outboxd.labels" (list .root .component) | fromYaml -}}
{{- if eq .component "publisher" -}}
{{- $labels = merge (include "outboxd.publisherLabel" .root | fromYaml) $labels -}}
{{- end -}}
labels:
  {{- merge $labels .root.Values.podLabels | toYaml | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* A pod's spec without its containers. */}}
{{- define "outboxd.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
{{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.root.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with include "outboxd.imagePullSecrets" .root }}
{{ . }}
{{- end }}
volumes:
  {{- include "outboxd.volumes" . | nindent 2 }}
{{- end }}

{{/* A Job's spec. The workload also has backoffLimit and activeDeadlineSeconds. */}}
{{- define "outboxd.jobSpec" -}}
backoffLimit: {{ int .backoffLimit }}
activeDeadlineSeconds: {{ int .activeDeadlineSeconds }}
# A finding (1) or a wrong setting (2) would only come back. Work that could not be done (3) is tried again.
podFailurePolicy:
  rules:
    - action: FailJob
      onExitCodes: {containerName: outboxd, operator: In, values: [1, 2]}
template:
  metadata:
    {{- include "outboxd.podMetadata" . | nindent 4 }}
  spec:
    restartPolicy: Never
    {{- include "outboxd.podSettings" . | nindent 4 }}
    containers:
      {{- include "outboxd.container" . | nindent 6 }}
{{- end }}

{{/* A check on a schedule. Takes (list ROOT COMPONENT ARGS VALUES), the last being `verify` or an entry of `reconcile`. */}}
{{- define "outboxd.cronJob" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $check := index . 3 -}}
{{- $args := concat (index . 2) (empty $check.repair | ternary list (list "--repair")) ($check.extraArgs | default list) -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "outboxd.metadata" (list $root $component) | nindent 2 }}
spec:
  schedule: {{ $check.schedule | default "43 3 * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- include "outboxd.jobSpec" (dict
        "root" $root "component" $component "args" $args "database" $check.database "target" $check.target
        "source" $check.source "offline" (eq (first $args) "reconcile")
        "backoffLimit" 2 "activeDeadlineSeconds" ($check.activeDeadlineSeconds | default 21600)
      ) | nindent 6 }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). Lets nothing in, and DNS and networkPolicy.egress out. */}}
{{- define "outboxd.networkPolicySpec" -}}
podSelector:
  matchLabels:
    {{- include "outboxd.selectorLabels" . | nindent 4 }}
policyTypes: [Ingress, Egress]
egress:
  - ports:
      - {port: 53, protocol: UDP}
      - {port: 53, protocol: TCP}
      # OpenShift's DNS pods listen here, and a policy sees the pod's port.
      - {port: 5353, protocol: UDP}
      - {port: 5353, protocol: TCP}
  {{- with (index . 0).Values.networkPolicy.egress }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
