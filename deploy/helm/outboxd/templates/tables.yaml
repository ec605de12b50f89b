{{- $seen := dict }}
{{- range $name, $entry := .Values.mirror }}
{{- $tables := include "outboxd.tables" (list (print "mirror." $name) $entry) | fromJsonArray }}
{{- $target := get (include "outboxd.connections" (dict "root" $ "target" $entry.target) | fromJson) "target" }}
{{- range $tables }}
{{- $copy := list . $target $entry.database ($entry.extraArgs | default list) | toJson }}
{{- if hasKey $seen $copy }}
{{- fail (printf "mirror.%s and mirror.%s copy the same table to the same target" (get $seen $copy) $name) }}
{{- end }}
{{- $_ := set $seen $copy $name }}
{{- end }}
{{ include "outboxd.tableService" (list $ (print "mirror-" $name) (prepend $tables "mirror") $entry) }}
{{- end }}
{{- range $name, $entry := .Values.capture }}
{{- $args := concat (list "capture") $entry.tables }}
{{- range $flag := list "name" "publication" }}
{{- with get $entry $flag }}
{{- $args = append $args (printf "--%s=%s" $flag .) }}
{{- end }}
{{- end }}
{{- range $entry.exclude }}
{{- $args = append $args (print "--exclude=" .) }}
{{- end }}
{{ include "outboxd.tableService" (list $ (print "capture-" $name) $args $entry) }}
{{- end }}
