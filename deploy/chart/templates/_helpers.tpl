{{/* "dungeon", or the alias that tells two copies in one release apart. */}}
{{- define "dungeon.app" -}}
{{- .Values.nameOverride | default .Chart.Name | lower | replace "_" "-" -}}
{{- end }}

{{/* Only the plain name is ever shortened, since two aliases could shorten to the same thing. */}}
{{- define "dungeon.name" -}}
{{- $app := include "dungeon.app" . -}}
{{- $name := print .Release.Name "-" $app -}}
{{- if eq $app "dungeon" -}}
{{- $name = contains $app .Release.Name | ternary .Release.Name $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* A Service's name must start with a letter, so a release named 2048 gets dungeon-2048. */}}
{{- define "dungeon.service" -}}
{{- $name := include "dungeon.name" . -}}
{{- if regexMatch "^[0-9]" $name -}}
  {{- $name = print (include "dungeon.app" .) "-" .Release.Name | trunc 54 | trimSuffix "-" -}}
{{- end -}}
{{- if regexMatch "^[0-9]" $name -}}
  {{- fail (printf "%s cannot name the Services; set a nameOverride that starts with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* A Deployment's selector cannot be changed, so it leaves out commonLabels. */}}
{{- define "dungeon.selector" -}}
app.kubernetes.io/name: {{ include "dungeon.app" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dungeon.labels" -}}
{{- $values := include "dungeon.values" . | fromYaml -}}
{{- merge (include "dungeon.selector" . | fromYaml) $values.commonLabels | toYaml -}}
{{- end }}

{{- define "dungeon.image" -}}
{{- $values := include "dungeon.values" . | fromYaml -}}
{{- $repository := $values.image.repository -}}
{{- with $values.global.imageRegistry -}}
  {{- /* The first part of an image's name is a registry if it is localhost, or has a dot or a port. */ -}}
  {{- $path := regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "" -}}
  {{- $registry := print (trimSuffix "/" .) "/" -}}
  {{- if not (hasPrefix $registry $repository) }}{{ $repository = print $registry $path }}{{ end -}}
{{- end -}}
{{- $repository }}:{{ $values.image.tag | default .Chart.AppVersion }}
{{- with $values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Charts write global.imagePullSecrets both as names and as in a pod. */}}
{{- define "dungeon.pullSecrets" -}}
{{- $secrets := list -}}
{{- range concat .image.pullSecrets .global.imagePullSecrets -}}
  {{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) -}}
{{- end -}}
{{- uniq $secrets | toJson -}}
{{- end }}

{{/* Takes a quantity such as 2, 0.5 or 500m. */}}
{{- define "dungeon.millicores" -}}
{{- $cpus := toString . -}}
{{- mulf (trimSuffix "m" $cpus) (hasSuffix "m" $cpus | ternary 1 1000) | ceil | int -}}
{{- end }}

{{/* `cpus`, or the CPU limit if that is lower, since a pod cannot request more than its limit. */}}
{{- define "dungeon.cpus" -}}
{{- $limit := dig "limits" "cpu" .cpus .resources -}}
{{- $isLower := lt (include "dungeon.millicores" $limit | int) (include "dungeon.millicores" .cpus | int) -}}
{{- $isLower | ternary $limit .cpus -}}
{{- end }}

{{- define "dungeon.threads" -}}
{{- divf (include "dungeon.cpus" . | include "dungeon.millicores") 1000 | ceil | int -}}
{{- end }}

{{/* Takes a size as the server or Kubernetes writes it, such as 16MiB, 1.5G or 1e9. */}}
{{- define "dungeon.bytes" -}}
{{- $size := toString . | lower -}}
{{- $units := dict "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- $unit := get $units (regexFind "[kmgt]i?" $size) | default 1 -}}
{{- mulf (regexFind "^[0-9.]+(e[+]?[0-9]+)?" $size) $unit | int64 -}}
{{- end }}

{{/* --max-message-bytes. One from a ConfigMap or another variable counts as the most that it can be. */}}
{{- define "dungeon.messageLimit" -}}
{{- $limit := "16MiB" -}}
{{- $most := printf "%dKiB" (mul .memoryBudgetMiB 512) -}}
{{- range .env -}}
  {{- if eq .name "DUNGEON_MAX_MESSAGE_BYTES" -}}
    {{- $limit = regexFind "^[0-9.].*" (get . "value") | default $most -}}
  {{- end -}}
{{- end -}}
{{- $limit -}}
{{- end }}

{{/* The server's dungeon_memory_bound_bytes, rounded up to MiB. docs/reference/server.md explains it. */}}
{{- define "dungeon.memory" -}}
{{- $budgetKiB := mul .memoryBudgetMiB 1024 -}}
{{- $framesKiB := div $budgetKiB 4 -}}
{{- $messageKiB := divf (include "dungeon.messageLimit" . | include "dungeon.bytes") 1024 | ceil -}}
{{- $callsKiB := mul .maxCalls (add .streamWindowKiB 384) -}}
{{- $connectionsKiB := mul .maxConnections 304 -}}
{{- $threadsMiB := mul (include "dungeon.threads" .) 16 -}}
{{- $restMiB := divf (add $budgetKiB $framesKiB $messageKiB $callsKiB $connectionsKiB) 1024 | ceil -}}
{{- add 48 $threadsMiB $restMiB }}Mi
{{- end }}

{{/*
The number of pods to carry into an upgrade with autoscaling, or nothing to leave the field out.

Kubernetes resets `replicas` to 1 when whoever set it stops setting it. So if Helm set it last time,
it sets it again, to the live number. Server-side apply records whether it did. Otherwise it did if
there was no autoscaler, or if it left its annotation.
*/}}
{{- define "dungeon.carriedReplicas" -}}
{{- $name := include "dungeon.name" . -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace $name -}}
  {{- $autoscaler := lookup "autoscaling/v2" "HorizontalPodAutoscaler" $.Release.Namespace $name -}}
  {{- $setByHelm := or (not $autoscaler) (dig "annotations" "carries-replicas" "" .metadata) -}}
  {{- range .metadata.managedFields -}}
    {{- if and (hasPrefix "helm" .manager) (eq .operation "Apply") -}}
      {{- $setByHelm = hasKey (get .fieldsV1 "f:spec") "f:replicas" -}}
    {{- end -}}
  {{- end -}}
  {{- if $setByHelm }}{{ max .spec.replicas (include "dungeon.values" $ | fromYaml).replicas }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "dungeon.grpcPort" -}}
name: grpc
port: {{ .grpcPort }}
targetPort: grpc
appProtocol: {{ .appProtocol | default (empty .tls.secretName | ternary "grpc" "tls") | quote }}
{{- end }}
