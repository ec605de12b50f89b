{{/*
The templates here and in _pod.tpl take a workload, which is a dict of
  root       the chart's context
  component  what its labels call it
  args       the program's arguments
  database   optional: credentials to use in place of .Values.database
  target     optional: the connection to a copy
  source     optional: the connection to captured tables
  listen     optional: its address, given as a variable so that `outboxd health` in the pod sees it too
  offline    optional: it does not talk to NATS, and gets none of its secrets
*/}}

{{/* The keys of Secrets that a workload reads as files: each with its path, and the variable that names the path. */}}
{{- define "outboxd.secretFiles" -}}
{{- $values := .root.Values -}}
{{- $database := get (include "outboxd.connections" . | fromJson) "database" -}}
{{- $wanted := list
  (list $database.secret $database.urlKey "database/url" "OUTBOXD_DATABASE_URL_FILE")
  (list $database.secret $database.passwordKey "database/password" "OUTBOXD_DATABASE_PASSWORD_FILE")
-}}
{{- with $values.database.tls -}}
{{- $wanted = concat $wanted (list
  (list .existingSecret .caKey "database/ca.crt" "PGSSLROOTCERT")
  (list .existingSecret .certKey "database/tls.crt" "PGSSLCERT")
  (list .existingSecret .keyKey "database/tls.key" "PGSSLKEY")
) -}}
{{- end -}}
{{- if not .offline -}}
{{- with $values.nats -}}
{{- $wanted = concat $wanted (list
  (list .auth.existingSecret .auth.passwordKey "nats/password" "OUTBOXD_NATS_PASSWORD_FILE")
  (list .auth.existingSecret .auth.tokenKey "nats/token" "OUTBOXD_NATS_TOKEN_FILE")
  (list .auth.existingSecret .auth.nkeyKey "nats/nkey" "OUTBOXD_NATS_NKEY_FILE")
  (list .auth.existingSecret .auth.credsKey "nats/creds" "OUTBOXD_NATS_CREDS_FILE")
  (list .tls.existingSecret .tls.caKey "nats/ca.crt" "OUTBOXD_NATS_TLS_CA")
  (list .tls.existingSecret .tls.certKey "nats/tls.crt" "OUTBOXD_NATS_TLS_CERT")
  (list .tls.existingSecret .tls.keyKey "nats/tls.key" "OUTBOXD_NATS_TLS_KEY")
) -}}
{{- end -}}
{{- end -}}
{{- $files := list -}}
{{- range $wanted -}}
{{- if and (index . 0) (index . 1) -}}
{{- $files = append $files (dict "secret" (index . 0) "key" (index . 1) "path" (index . 2) "variable" (index . 3)) -}}
{{- end -}}
{{- end -}}
{{- toJson $files -}}
{{- end }}

{{- define "outboxd.volumes" -}}
- name: outboxd-secrets
  projected:
    # Readable without an fsGroup, which an application's pod may lack. Only outboxd's container mounts it.
    defaultMode: 292 # 0444
    sources:
      {{- range include "outboxd.secretFiles" . | fromJsonArray }}
      - secret:
          name: {{ .secret | quote }}
          items:
            - key: {{ .key | quote }}
              path: {{ .path }}
              {{- if eq .variable "PGSSLKEY" }}
              mode: 288 # 0440: libpq refuses a key that everybody can read
              {{- end }}
      {{- end }}
{{- range $name, $connection := pick . "target" "source" }}
{{- with ($connection).existingSecret }}
- name: outboxd-{{ $name }}
  secret:
    secretName: {{ . | quote }}
    defaultMode: 288 # 0440
{{- end }}
{{- end }}
{{- with .root.Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "outboxd.env" -}}
{{- $values := .root.Values -}}
{{- $plain := dict "OUTBOXD_LOG_LEVEL" $values.logLevel "OUTBOXD_LISTEN" .listen "OUTBOXD_SCHEMA" $values.schema -}}
{{- if has (first .args) (list "run" "migrate" "doctor") -}}
{{- $_ := set $plain "OUTBOXD_SCHEMA" (join "," $values.schemas | default $values.schema) -}}
{{- $_ := set $plain "OUTBOXD_DATABASE" (join "," $values.databases) -}}
{{- end -}}
{{- $plain = merge $plain (include "outboxd.tlsVariables" .root | fromJson) -}}
{{- range include "outboxd.secretFiles" . | fromJsonArray -}}
{{- $_ := set $plain .variable (print "/etc/outboxd/secrets/" .path) -}}
{{- end -}}
{{- range $name, $connection := omit (include "outboxd.connections" . | fromJson) "database" -}}
{{- range $what, $key := dict "URL" $connection.urlKey "PASSWORD" $connection.passwordKey -}}
{{- if $key -}}
{{- $_ := set $plain (printf "OUTBOXD_%s_%s_FILE" (upper $name) $what) (printf "/etc/outboxd/%s/%s" $name $key) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if not .offline -}}
{{- $_ := set $plain "OUTBOXD_NATS_URL" $values.nats.url -}}
{{- $_ := set $plain "OUTBOXD_NATS_DOMAIN" $values.nats.domain -}}
{{- $_ := set $plain "OUTBOXD_NATS_API_PREFIX" $values.nats.apiPrefix -}}
{{- $_ := set $plain "OUTBOXD_NATS_INBOX_PREFIX" $values.nats.inboxPrefix -}}
{{- end -}}
{{- range $name, $value := $plain }}
{{- if $value }}
- name: {{ $name }}
  value: {{ $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- include "outboxd.connectionEnv" . }}
{{- if and (not .offline) $values.nats.auth.userKey }}
- name: OUTBOXD_NATS_USER
  valueFrom:
    secretKeyRef:
      name: {{ $values.nats.auth.existingSecret | quote }}
      key: {{ $values.nats.auth.userKey | quote }}
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "outboxd.container" -}}
{{- $values := .root.Values -}}
- name: outboxd
  image: {{ include "outboxd.image" .root | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  args:
    {{- include "outboxd.literals" .args | trim | nindent 4 }}
  env:
    {{- include "outboxd.env" . | trim | nindent 4 }}
  volumeMounts:
    - {name: outboxd-secrets, mountPath: /etc/outboxd/secrets, readOnly: true}
    {{- range $name, $connection := pick . "target" "source" }}
    {{- if ($connection).existingSecret }}
    - {name: outboxd-{{ $name }}, mountPath: /etc/outboxd/{{ $name }}, readOnly: true}
    {{- end }}
    {{- end }}
    {{- with $values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources:
    {{- toYaml $values.resources | nindent 4 }}
  securityContext:
    {{- toYaml $values.securityContext | nindent 4 }}
{{- end }}

{{/* Takes the chart's context. */}}
{{- define "outboxd.listen" -}}
{{- $listen := .Values.listen -}}
{{- printf (contains ":" $listen.host | ternary "[%s]:%d" "%s:%d") $listen.host (int $listen.port) -}}
{{- end }}

{{/* A lasting command, with the probes that ask only whether its loop is alive. */}}
{{- define "outboxd.listeningContainer" -}}
{{- $port := int .root.Values.listen.port -}}
{{ include "outboxd.container" (set (omit . "listen") "listen" (include "outboxd.listen" .root)) }}
  ports:
    - {name: outboxd, containerPort: {{ $port }}}
  startupProbe:
    httpGet: {path: /healthz, port: {{ $port }}}
    periodSeconds: 1
    failureThreshold: 60
  livenessProbe:
    httpGet: {path: /healthz, port: {{ $port }}}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 3
{{- end }}

{{/* Takes the chart's context. */}}
{{- define "outboxd.readinessProbe" -}}
readinessProbe:
  httpGet: {path: /readyz, port: {{ int .Values.listen.port }}}
  periodSeconds: 5
  timeoutSeconds: 3
{{- end }}

{{/* `outboxd run`. The workload's args are added to the usual ones. */}}
{{- define "outboxd.publisherContainer" -}}
{{- $values := .root.Values -}}
{{- $args := list "run" -}}
{{- with $values.lease -}}
{{- $args = append $args (print "--lease=" .) -}}
{{- end -}}
{{- with $values.ui -}}
{{- $args = append $args (eq (toString .) "cluster" | ternary "--ui" "--ui-local") -}}
{{- end -}}
{{ include "outboxd.listeningContainer" (dict "root" .root "args" (concat $args (.args | default list) $values.extraArgs)) }}
{{- end }}
