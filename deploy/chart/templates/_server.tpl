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

{{/*
There is no CPU limit, since throttling would stall every call at once. A pod cannot request more
than its limit, so the derived memory gives way to a lower limit or a higher request in `resources`.
*/}}
{{- define "dungeon.resources" -}}
{{- $bound := include "dungeon.memory" . -}}
{{- $request := dig "requests" "memory" $bound .resources -}}
{{- $limit := dig "limits" "memory" $bound .resources -}}
{{- if gt (include "dungeon.bytes" $request | int64) (include "dungeon.bytes" $limit | int64) -}}
  {{- $request = dig "requests" "memory" $limit .resources -}}
  {{- $limit = dig "limits" "memory" $request .resources -}}
{{- end -}}
requests: {cpu: {{ include "dungeon.cpus" . }}, memory: {{ toJson $request }}}
limits: {memory: {{ toJson $limit }}}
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
