{{/* What the chart derives for the server's container. */}}

{{- define "dungeon.args" -}}
- --listen={{ .listenHost }}:{{ .grpcPort }}
- --admin-listen={{ .listenHost }}:{{ .adminPort }}
- --log-format=json
- --threads={{ include "dungeon.threads" . }}
- --memory-budget={{ int .memoryBudgetMiB }}MiB
- --max-calls={{ int .maxCalls }}
- --max-connections={{ int .maxConnections }}
- --stream-window={{ .streamWindowKiB }}KiB
- --drain-delay={{ int .drainDelaySeconds }}s
- --drain-timeout={{ int .drainTimeoutSeconds }}s
{{- with .maxConnectionAge }}
- --max-connection-age={{ . }}
{{- end }}
{{- with .maxConnectionAgeGrace }}
- --max-connection-age-grace={{ . }}
{{- end }}
{{- if .tls.secretName }}
- --tls-cert=/tls/tls.crt
- --tls-key=/tls/tls.key
{{- end }}
{{- $clientCa := empty .tls.clientCaSecretName | ternary "/tls" "/client-ca" }}
{{- if .tls.mutual }}
- --tls-client-ca={{ $clientCa }}/ca.crt
{{- end }}
{{- if .tls.crl }}
- --tls-client-crl={{ $clientCa }}/ca.crl
{{- end }}
{{- end }}

{{/* There is no CPU limit, since throttling would stall every call at once. */}}
{{- define "dungeon.resources" -}}
requests: {cpu: {{ include "dungeon.cpus" . }}, memory: {{ include "dungeon.memory" . }}}
limits: {memory: {{ include "dungeon.memory" . }}}
{{- end }}

{{- define "dungeon.podSecurityContext" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "dungeon.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}
