{{- $values := include "dungeon.values" . | fromYaml }}
{{- if $values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- mergeOverwrite (include "dungeon.labels" . | fromYaml) $values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "dungeon.selector" . | nindent 6 }}
  endpoints:
    # Only the headless Service has this port, so each pod is scraped once.
    - port: admin
      {{- with $values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
