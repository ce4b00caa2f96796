# A value that you leave empty, such as `maxCalls:`, has its default, unless its comment says otherwise.

image:
  repository: dungeon-solver
  # Empty means the chart's appVersion.
  tag: ""
  # Pins the image, whatever the tag points to: "sha256:" and 64 hex digits.
  digest: ""
  # Always, IfNotPresent or Never. Empty leaves it to Kubernetes.
  pullPolicy: ""
  # As in a pod: [{name: my-secret}]
  pullSecrets: []

# A parent chart shares these with all its subcharts. Any others are left to those subcharts.
global:
  # Takes the place of any registry in image.repository.
  imageRegistry: ""
  # Added to image.pullSecrets.
  imagePullSecrets: []

# Labels for the pods and for everything else that the chart makes.
commonLabels: {}

# The number of pods. With autoscaling, the smallest number.
replicas: 2
autoscaling:
  enabled: false
  maxReplicas: 10
  # The target for the server container's CPU use, as a percentage of `cpus`.
  cpuPercent: 70

# The CPUs that a pod requests, such as 2, 0.5 or 500m. Rounded up, it is also --threads.
cpus: 2

# The server's flags of the same names. The pod's memory follows from these four and `cpus`.
memoryBudgetMiB: 512
maxCalls: 512
maxConnections: 1024
streamWindowKiB: 512

# --drain-delay and --drain-timeout. The pod's grace period follows from these two.
drainDelaySeconds: 5
drainTimeoutSeconds: 25
# Each step of a rollout waits this long, so that cached DNS answers come to include the new pod.
minReadySeconds: 30
# Makes clients reconnect, and so find new replicas. Empty turns it off.
maxConnectionAge: 5m
# How long open calls may go on after that, such as 1m. Empty means that they are never cut off.
maxConnectionAgeGrace: ""

# Any other setting, as a container's variables: [{name: DUNGEON_MAX_COLS, value: "4096"}]
env: []
# As in a container. The chart's own values win over variables from here.
envFrom: []

# These are merged over what the chart derives, so `resources: {limits: {cpu: 2}}` keeps the memory
# limit. A limit below what the chart would request lowers the request too.
resources: {}
podSecurityContext: {}
securityContext: {}

# As in a pod and its container, for files such as a trace collector's certificate.
extraVolumes: []
extraVolumeMounts: []

# "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0
grpcPort: 50051
adminPort: 9090
# What the Services declare to a mesh. Empty means grpc, or tls when TLS is on.
appProtocol: ""

# The Service with one address. The headless one, which has adminPort too, stays inside the cluster.
service:
  # ClusterIP, NodePort or LoadBalancer.
  type: ClusterIP
  annotations: {}

tls:
  # A Secret with tls.crt and tls.key. Naming one turns TLS on.
  secretName: ""
  # Admits only clients with a certificate from the Secret's ca.crt.
  mutual: false
  # Refuses the client certificates that the Secret's ca.crl revokes.
  crl: false
  # Another Secret for ca.crt and ca.crl, for when cert-manager owns the first.
  clientCaSecretName: ""

istio:
  # Makes a PeerAuthentication that requires Istio's mutual TLS on every port but adminPort, so that
  # Prometheus can still scrape that one.
  strictMtls: false

# An existing ServiceAccount to run as. Empty means that the chart makes one.
serviceAccountName: ""

# It does not limit outgoing connections.
networkPolicy:
  enabled: false
  # Who may reach grpcPort, and who adminPort, each written as the `from` of an ingress rule.
  # Empty means the pods of this namespace.
  callers: []
  scrapers: []
  # Ports of a sidecar that both may also reach, such as Linkerd's 4143.
  meshPorts: []

serviceMonitor:
  enabled: false
  # The labels by which your Prometheus selects monitors.
  labels: {}
  # The time between scrapes, such as 30s. Empty leaves it to Prometheus.
  interval: ""

# The rules in alerts.yaml, as a PrometheusRule. They need the ServiceMonitor.
alerts:
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}
  # Labels on each alert, by which Alertmanager can route it.
  ruleLabels: {}
  # Where your team can read docs/runbook.md. Each alert links to its own section there.
  runbookUrl: ""

# Spreads the pods over zones as well as nodes. ScheduleAnyway prefers an even spread, and
# DoNotSchedule insists on one. Leave it empty unless every node has a zone label.
zoneSpread: ""

# As in a pod.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# Takes the place of the chart's name or alias, in the names and labels of what it makes.
nameOverride: ""
