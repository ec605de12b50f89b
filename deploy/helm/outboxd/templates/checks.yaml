{{- with .Values.verify }}
{{- if .enabled }}
{{ include "outboxd.cronJob" (list $ "verify" (empty .since | ternary (list "verify") (list "verify" (print "--since=" .since))) .) }}
{{- end }}
{{- end }}
{{- range $name, $entry := .Values.reconcile }}
{{- $tables := include "outboxd.tables" (list (print "reconcile." $name) $entry) | fromJsonArray }}
---
{{ include "outboxd.cronJob" (list $ (print "reconcile-" $name) (prepend $tables "reconcile") $entry) }}
{{- end }}
