{{- $values := include "dungeon.values" . | fromYaml }}
{{- $carried := "" }}
{{- if $values.autoscaling.enabled }}{{ $carried = include "dungeon.carriedReplicas" . }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "dungeon.name" . }}
  labels: {{- include "dungeon.labels" . | nindent 4 }}
  {{- if $carried }}
  annotations: {carries-replicas: "true"}
  {{- end }}
spec:
  {{- if or $carried (not $values.autoscaling.enabled) }}
  replicas: {{ $carried | default $values.replicas }}
  {{- end }}
  minReadySeconds: {{ $values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "dungeon.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- mergeOverwrite (include "dungeon.labels" . | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson $values.podAnnotations }}
    spec:
      # The drain, a second to flush traces, and a second to spare.
      terminationGracePeriodSeconds: {{ add $values.drainDelaySeconds $values.drainTimeoutSeconds 2 }}
      # A Service named dungeon would add DUNGEON_* variables, which is where settings are read.
      enableServiceLinks: false
      serviceAccountName: {{ $values.serviceAccountName | default (include "dungeon.name" .) | quote }}
      automountServiceAccountToken: false
      imagePullSecrets: {{ include "dungeon.pullSecrets" $values }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      {{- with $values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "dungeon.selector" . | nindent 14 }}
        {{- with $values.zoneSpread }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: {{ . }}
          labelSelector:
            matchLabels: {{- include "dungeon.selector" $ | nindent 14 }}
        {{- end }}
      securityContext: {{ mergeOverwrite (include "dungeon.podSecurityContext" . | fromYaml) $values.podSecurityContext | toJson }}
      containers:
        - name: server
          image: {{ include "dungeon.image" . | quote }}
          {{- with $values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: {{- include "dungeon.args" $values | nindent 12 }}
          env: {{ toJson $values.env }}
          envFrom: {{ toJson $values.envFrom }}
          ports:
            - {name: grpc, containerPort: {{ $values.grpcPort }}}
            - {name: admin, containerPort: {{ $values.adminPort }}}
          readinessProbe:
            {{- if $values.tls.secretName }}
            # The kubelet's gRPC probe speaks no TLS.
            httpGet: {path: /readyz, port: admin}
            {{- else }}
            grpc: {port: {{ $values.grpcPort }}}
            {{- end }}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
          resources: {{ mergeOverwrite (include "dungeon.resources" $values | fromYaml) $values.resources | toJson }}
          securityContext: {{ mergeOverwrite (include "dungeon.securityContext" . | fromYaml) $values.securityContext | toJson }}
          volumeMounts:
            {{- if $values.tls.secretName }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $values.tls.clientCaSecretName }}
            - {name: client-ca, mountPath: /client-ca, readOnly: true}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- with $values.tls.secretName }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $values.tls.clientCaSecretName }}
        - {name: client-ca, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
