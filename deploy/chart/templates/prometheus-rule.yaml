{{- $values := include "dungeon.values" . | fromYaml }}
{{- if $values.alerts.enabled }}
{{- /* The Prometheus Operator names a job after the Service that it scrapes. */}}
{{- $pods := printf `namespace="%s", job="%s-headless"` .Release.Namespace (include "dungeon.service" .) }}
{{- $rules := .Files.Get "alerts.yaml" | replace `job="dungeon"` $pods }}
{{- with $values.alerts.runbookUrl }}
{{- $rules = replace "docs/runbook.md" . $rules }}
{{- end }}
{{- $spec := fromYaml $rules }}
{{- range $spec.groups }}
  {{- range .rules }}{{ $_ := mergeOverwrite .labels $values.alerts.ruleLabels }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- mergeOverwrite (include "dungeon.labels" . | fromYaml) $values.alerts.labels | toYaml | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
