{{- $values := include "dungeon.values" . | fromYaml }}
{{- if $values.networkPolicy.enabled }}
{{- $policy := $values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- include "dungeon.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "dungeon.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "grpcPort" $policy.callers "adminPort" $policy.scrapers }}
    {{- /* Kubernetes reads an empty `from` as everyone. */}}
    - from: {{ $peers | default (list (dict "podSelector" dict)) | toJson }}
      ports:
        - port: {{ get $values $port }}
        {{- range $policy.meshPorts }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
{{- end }}
