{{- /* What values.schema.json cannot check, because it takes two values or arithmetic. */}}
{{- $values := include "dungeon.values" . | fromYaml }}
{{- $name := include "dungeon.name" . }}
{{- if not (regexMatch "^[a-z0-9-]{1,54}$" $name) }}
  {{- fail (printf "%s cannot name the Services; expected at most 54 letters, digits and hyphens" $name) }}
{{- end }}

{{- /* A value that would have no effect is refused. */}}
{{- if and .Chart.IsRoot (eq (toString $values.enabled) "false") }}
  {{- fail "enabled is only for a parent chart's condition; to run no pods, set replicas to 0" }}
{{- end }}
{{- range $label, $_ := include "dungeon.selector" . | fromYaml }}
  {{- range list $values.commonLabels $values.podLabels $values.serviceMonitor.labels $values.alerts.labels }}
    {{- if hasKey . $label }}{{ fail (printf "the chart sets the label %s itself; remove it" $label) }}{{ end }}
  {{- end }}
{{- end }}
{{- $args := include "dungeon.args" $values }}
{{- range $values.env }}
  {{- $flag := replace "DUNGEON_" "--" .name | replace "_" "-" | lower }}
  {{- if contains (print "- " $flag "=") $args }}
    {{- fail (printf "%s in env has no effect, since the chart passes %s; use the chart's value" .name $flag) }}
  {{- end }}
{{- end }}

{{- with $values }}
  {{- if eq (int .grpcPort) (int .adminPort) }}
    {{- fail "grpcPort and adminPort must differ" }}
  {{- end }}
  {{- if and .autoscaling.enabled (or (lt (int .replicas) 1) (gt (int .replicas) (int .autoscaling.maxReplicas))) }}
    {{- fail "with autoscaling, replicas must be from 1 to autoscaling.maxReplicas" }}
  {{- end }}
  {{- $threads := include "dungeon.threads" . | int }}
  {{- if or (lt $threads 1) (gt $threads 1024) }}
    {{- fail "cpus must be more than 0 and at most 1024" }}
  {{- end }}
  {{- if and .maxConnectionAgeGrace (not .maxConnectionAge) }}
    {{- fail "maxConnectionAgeGrace needs maxConnectionAge" }}
  {{- end }}
  {{- if and .tls.mutual (not .tls.secretName) }}
    {{- fail "tls.mutual needs tls.secretName" }}
  {{- end }}
  {{- if and .tls.crl (not .tls.mutual) }}
    {{- fail "tls.crl needs tls.mutual" }}
  {{- end }}
  {{- if and .tls.clientCaSecretName (not .tls.mutual) }}
    {{- fail "tls.clientCaSecretName needs tls.mutual" }}
  {{- end }}
  {{- if and .alerts.enabled (not .serviceMonitor.enabled) }}
    {{- fail "alerts.enabled needs serviceMonitor.enabled" }}
  {{- end }}
  {{- $limit := include "dungeon.messageLimit" . }}
  {{- if lt (mul .memoryBudgetMiB 1024 1024) (mul 2 (include "dungeon.bytes" $limit)) }}
    {{- fail (printf "memoryBudgetMiB must be at least twice the message limit, which is %s" $limit) }}
  {{- end }}
{{- end }}
