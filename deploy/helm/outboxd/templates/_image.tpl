{{/*
Takes the chart's context. No image is published, and a cluster would look up a bare name such as `outboxd` among Docker
Hub's, so such a name serves only for an image that is never pulled.
*/}}
{{- define "outboxd.image" -}}
{{- $image := .Values.image -}}
{{- $name := $image.repository | required "image.repository is required: where you pushed the result of `make image`" -}}
{{- with (.Values.global).imageRegistry -}}
{{- /* It replaces the name's own registry: a first part with a dot or a port, or localhost. */ -}}
{{- $name = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $name "") -}}
{{- end -}}
{{- if and (not (contains "/" $name)) (ne $image.pullPolicy "Never") -}}
{{- fail (printf "image.repository %q would be pulled from Docker Hub: name your registry, or set image.pullPolicy=Never" $name) -}}
{{- end -}}
{{- print $name (empty $image.digest | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest)) -}}
{{- end }}

{{/* Takes the chart's context. Charts write global.imagePullSecrets as names or as objects. */}}
{{- define "outboxd.imagePullSecrets" -}}
{{- $secrets := list -}}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) -}}
{{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) -}}
{{- end -}}
{{- with uniq $secrets -}}
{{- dict "imagePullSecrets" . | toYaml -}}
{{- end -}}
{{- end }}
