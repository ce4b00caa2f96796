{{/*
The values that every template reads, as YAML. Each one that is missing has its default.

Helm drops the default of a value that is left empty, and `helm upgrade --reuse-values` ignores new
defaults. It also hides values.yaml from templates, so defaults.yaml is a link to that file.
*/}}
{{- define "dungeon.values" -}}
{{- $values := toYaml .Values | fromYaml -}}
{{- /* Leaving maxConnectionAge empty turns it off. */ -}}
{{- $defaults := omit (.Files.Get "defaults.yaml" | fromYaml) "maxConnectionAge" -}}
{{- include "dungeon.fill" (list $values $defaults) -}}
{{- if not $defaults.image }}{{ include "dungeon.needNoDefaults" $values }}{{ end -}}
{{- toYaml $values -}}
{{- end }}

{{/* Some tools drop links. The chart then works, unless a missing value would pass for 0 or "". */}}
{{- define "dungeon.needNoDefaults" -}}
{{- range list "image.repository" "replicas" "autoscaling.maxReplicas" "autoscaling.cpuPercent" "cpus"
  "memoryBudgetMiB" "maxCalls" "maxConnections" "streamWindowKiB" "drainDelaySeconds"
  "drainTimeoutSeconds" "minReadySeconds" "listenHost" "grpcPort" "adminPort" "service.type" -}}
  {{- $value := $ -}}
  {{- range splitList "." . }}{{ $value = get ($value | default dict) . }}{{ end -}}
  {{- if eq (toString $value) "" -}}
    {{- fail (printf "%s is empty, and this copy of the chart has lost the link defaults.yaml; set the value, or use `helm package`" .) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Takes a map and its defaults. Drops the map's nulls, at any depth, and adds what it lacks. */}}
{{- define "dungeon.fill" -}}
{{- $values := first . -}}
{{- $defaults := last . -}}
{{- range $key, $value := $values -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $values $key -}}
  {{- else if kindIs "map" $value -}}
    {{- include "dungeon.fill" (list $value (get $defaults $key | default dict)) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $default := $defaults -}}
  {{- if not (hasKey $values $key) }}{{ $_ := set $values $key $default }}{{ end -}}
{{- end -}}
{{- end }}
