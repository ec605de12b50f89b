{{- define "outboxd.name" -}}
{{- .Values.nameOverride | default "outboxd" -}}
{{- end }}

{{/* Takes (list NAME LIMIT). A name that is too long ends in a hash, so that two long names stay distinct. */}}
{{- define "outboxd.shorten" -}}
{{- $name := index . 0 | replace "." "-" -}}
{{- $limit := index . 1 -}}
{{- if gt (len $name) $limit -}}
{{- printf "%s-%s" (trunc (sub $limit 9 | int) $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{- define "outboxd.fullname" -}}
{{- $name := include "outboxd.name" . -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- /* A release's name may begin with a digit, and a Service's may not. */ -}}
{{- $full = regexReplaceAll "^([0-9])" $full "r${1}" -}}
{{- include "outboxd.shorten" (list (.Values.fullnameOverride | default $full) 63) -}}
{{- end }}

{{/* Takes (list ROOT COMPONENT), as the next two do. 52 characters is the limit of a CronJob's name. */}}
{{- define "outboxd.componentName" -}}
{{- include "outboxd.shorten" (list (printf "%s-%s" (include "outboxd.fullname" (index . 0)) (index . 1)) 52) -}}
{{- end }}

{{/* An empty component selects every pod of the release. */}}
{{- define "outboxd.selectorLabels" -}}
{{- $root := index . 0 -}}
app.kubernetes.io/name: {{ include "outboxd.name" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
{{- with index . 1 }}
app.kubernetes.io/component: {{ . | quote }}
{{- end }}
{{- end }}

{{- define "outboxd.ownLabels" -}}
{{- $root := index . 0 -}}
{{ include "outboxd.selectorLabels" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" | quote }}
{{- end }}

{{/* The chart's own win over commonLabels, since selectors depend on them. */}}
{{- define "outboxd.labels" -}}
{{- merge (include "outboxd.ownLabels" . | fromYaml) ((index . 0).Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{/* What the Service selects: the Deployment's pods, and any application pod with the sidecar that carries it. */}}
{{- define "outboxd.publisherLabel" -}}
outboxd/publisher: {{ include "outboxd.fullname" . | quote }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). The publisher's resources have the release's plain name. */}}
{{- define "outboxd.metadata" -}}
{{- $root := index . 0 -}}
name: {{ eq (index . 1) "publisher" | ternary (include "outboxd.fullname" $root) (include "outboxd.componentName" .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "outboxd.labels" . | nindent 2 }}
{{- end }}

{{- define "outboxd.deploymentMetadata" -}}
{{ include "outboxd.metadata" . }}
{{- with (index . 0).Values.deployment.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a list of texts. Kubernetes would expand $(NAME) in an argument, and reads $$ as $. */}}
{{- define "outboxd.literals" -}}
{{- range . }}
- {{ . | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
