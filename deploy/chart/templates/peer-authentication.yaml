{{- $values := include "dungeon.values" . | fromYaml }}
{{- if $values.istio.strictMtls }}
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- include "dungeon.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "dungeon.selector" . | nindent 6 }}
  mtls: {mode: STRICT}
  # Prometheus scrapes each pod's own address, in plain HTTP. Istio heeds this only for a port that
  # a Service names, as the headless one does.
  portLevelMtls:
    {{ quote $values.adminPort }}: {mode: PERMISSIVE}
{{- end }}
