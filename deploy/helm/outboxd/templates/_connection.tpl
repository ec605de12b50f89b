{{/*
A connection is a block of values such as `database`: a Secret with a URL, or else the parts host, port, user and name,
each as a value or as a key of the Secret.
*/}}

{{/* Takes a connection. Gives its parts by libpq's keyword, each {value} or {secret, key}; none if it has a URL. */}}
{{- define "outboxd.connectionParts" -}}
{{- $parts := dict -}}
{{- range $part, $keyword := dict "host" "host" "port" "port" "user" "user" "name" "dbname" -}}
{{- $key := get $ (print $part "Key") -}}
{{- $value := get $ $part -}}
{{- if and $key $value -}}
{{- fail (printf "give %s or %sKey, not both" $part $part) -}}
{{- else if $key -}}
{{- $_ := set $parts $keyword (dict "secret" ($.existingSecret | required (print $part "Key needs existingSecret")) "key" $key) -}}
{{- else if $value -}}
{{- $_ := set $parts $keyword (dict "value" (kindIs "string" $value | ternary $value (toJson $value))) -}}
{{- end -}}
{{- end -}}
{{- toJson $parts -}}
{{- end }}

{{/*
Takes a workload. Gives its connections by their flags' prefix, each {secret, urlKey, passwordKey, parts}.
Other credentials for the outbox's database take the parts that they leave out from .Values.database.
*/}}
{{- define "outboxd.connections" -}}
{{- $usual := .root.Values.database -}}
{{- $other := .database | default dict -}}
{{- $blocks := dict "database" (values $other | compact | empty | ternary $usual $other) "target" .target "source" .source -}}
{{- $connections := dict -}}
{{- range $name, $block := $blocks -}}
{{- if $block -}}
{{- $parts := include "outboxd.connectionParts" $block | fromJson -}}
{{- if and $parts (eq $name "database") -}}
{{- range $keyword, $part := omit (include "outboxd.connectionParts" $usual | fromJson) "user" -}}
{{- $_ := set $parts $keyword (get $parts $keyword | default $part) -}}
{{- end -}}
{{- end -}}
{{- if $parts -}}
{{- range $keyword, $part := dict "host" "host" "user" "user" "dbname" "name" -}}
{{- if not (hasKey $parts $keyword) -}}
{{- fail (printf "a %s without a URL needs %s or %sKey" $name $part $part) -}}
{{- end -}}
{{- end -}}
{{- else if not $block.existingSecret -}}
{{- fail (printf "%s needs existingSecret with a URL, or host, user and name" $name) -}}
{{- end -}}
{{- if and $block.passwordKey (not $block.existingSecret) -}}
{{- fail (printf "%s.passwordKey needs existingSecret" $name) -}}
{{- end -}}
{{- $_ := set $connections $name (dict
  "secret" $block.existingSecret "passwordKey" $block.passwordKey "parts" $parts
  "urlKey" (empty $parts | ternary ($block.urlKey | default "url") "")
) -}}
{{- end -}}
{{- end -}}
{{- toJson $connections -}}
{{- end }}

{{/*
Takes a workload. Gives the variables of the connections that have no URL. They make a keyword string, since PGHOST and
its kin would also fill the gaps of the workload's other connections. Kubernetes expands $(NAME) from the lines above it.
*/}}
{{- define "outboxd.connectionEnv" -}}
{{- range $name, $connection := include "outboxd.connections" . | fromJson }}
{{- $words := list }}
{{- range $keyword, $part := $connection.parts }}
{{- if $part.key }}
{{- $variable := printf "%s_%s" $name $keyword | upper }}
{{- $words = append $words (printf "%s='$(%s)'" $keyword $variable) }}
- name: {{ $variable }}
  valueFrom:
    secretKeyRef: {name: {{ $part.secret | quote }}, key: {{ $part.key | quote }}}
{{- else }}
{{- $words = append $words (printf "%s='%s'" $keyword ($part.value | replace "\\" "\\\\" | replace "'" "\\'" | replace "$" "$$")) }}
{{- end }}
{{- end }}
{{- with $words }}
- name: OUTBOXD_{{ upper $name }}_URL
  value: {{ join " " . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the chart's context. Gives the variables for database.tls, other than its files. */}}
{{- define "outboxd.tlsVariables" -}}
{{- $variables := dict -}}
{{- with .Values.database.tls -}}
{{- if or .mode .existingSecret -}}
{{- $variables = dict "PGSSLMODE" (.mode | default "verify-full") "OUTBOXD_DATABASE_SSLMODE" (.mode | default "require") -}}
{{- end -}}
{{- if not (and .existingSecret .caKey) -}}
{{- if eq (get $variables "PGSSLMODE") "verify-full" -}}
{{- $_ := set $variables "PGSSLROOTCERT" "/etc/ssl/certs/ca-certificates.crt" -}}
{{- else if eq (get $variables "PGSSLMODE") "verify-ca" -}}
{{- fail "database.tls.mode=verify-ca needs a Secret with the CA, since anybody can get a public certificate" -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $variables -}}
{{- end }}
