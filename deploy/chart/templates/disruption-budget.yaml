apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- include "dungeon.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "dungeon.selector" . | nindent 6 }}
