{{- $values := include "dungeon.values" . | fromYaml }}
# One address, for a mesh to balance.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dungeon.service" . }}
  labels: {{- include "dungeon.labels" . | nindent 4 }}
  {{- with $values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $values.service.type }}
  selector: {{- include "dungeon.selector" . | nindent 4 }}
  ports:
    - {{- include "dungeon.grpcPort" $values | nindent 6 }}
---
# Every ready pod's address, for clients and proxies that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dungeon.service" . }}-headless
  labels: {{- include "dungeon.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "dungeon.selector" . | nindent 4 }}
  ports:
    - {{- include "dungeon.grpcPort" $values | nindent 6 }}
    - {name: admin, port: {{ $values.adminPort }}, targetPort: admin, appProtocol: http}
