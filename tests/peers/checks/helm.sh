#!/usr/bin/env bash
# The chart passes Helm's lint, agrees with the server and the docs, and refuses bad values.
source "$(dirname "$0")/../deploy/lib.sh"
begin_check
need_conda helm kubernetes-helm
need_apt curl

# Most checks use the chart as it is released, with a copy in place of its symbolic link.
helm package deploy/chart --destination "$SCRATCH" >/dev/null
CHART=$(echo "$SCRATCH"/dungeon-*.tgz)

render() { helm template dungeon "$CHART" "$@"; }

check_lint() {
    local example
    helm lint --quiet --strict deploy/chart
    for example in autoscaling: tls: callers: alerts: commonLabels: extraVolumes: zoneSpread: \
        istio.io linkerd.io; do
        chart_example "$example" >"$SCRATCH/values.yaml"
        helm lint --quiet --strict deploy/chart --values "$SCRATCH/values.yaml"
    done
}

check_derived_values() {
    local version manifests cpus
    version=$(dungeon-server --version)
    manifests=$(render)
    expect_contains "$manifests" "image: \"dungeon-solver:${version#* }\""
    expect_contains "$manifests" "terminationGracePeriodSeconds: 32"
    expect_contains "$manifests" 'appProtocol: "grpc"'
    expect_contains "$(render --set drainDelaySeconds=10,drainTimeoutSeconds=600)" \
        "terminationGracePeriodSeconds: 612"

    for cpus in 0.5:1 250m:1 2000m:2 2.1:3 4:4; do
        manifests=$(render --values - <<<"cpus: ${cpus%:*}")
        expect_contains "${manifests//\"/}" "requests:{cpu:${cpus%:*},"
        expect_contains "$manifests" "--threads=${cpus#*:}"$'\n'
    done

    expect_contains "$(render --set maxConnectionAgeGrace=1m)" --max-connection-age-grace=1m
    expect_contains "$(render --set autoscaling.enabled=true --kube-version 1.27.0)" "container: server"
    expect_contains "$(render --set autoscaling.enabled=true --kube-version 1.26.9)" "type: Resource"
}

# Each line has values, and what they must put in the manifests, where quotes are left out.
check_effects() {
    local values effect
    while IFS='|' read -r values effect; do
        expect_contains "$(render --values - <<<"{$values}" | tr -d '"')" "$effect"
    done <<'END'
global: {imageRegistry: mirror.example}|image: mirror.example/dungeon-solver:
global: {imageRegistry: mirror.example/}, image: {repository: games/solver}|image: mirror.example/games/solver:
global: {imageRegistry: mirror.example}, image: {repository: "old:5000/games/solver"}|image: mirror.example/games/solver:
global: {imageRegistry: mirror.example/a}, image: {repository: mirror.example/a/solver}|image: mirror.example/a/solver:
global: {imagePullSecrets: [a, {name: b}]}, image: {pullSecrets: [{name: a}]}|imagePullSecrets: [{name:a},{name:b}]
image: {pullPolicy: Always}|imagePullPolicy: Always
service: {type: LoadBalancer}|type: LoadBalancer
service: {annotations: {internal: "yes"}}|annotations: {internal:yes}
envFrom: [{secretRef: {name: traces}}]|envFrom: [{secretRef:{name:traces}}]
resources: {limits: {cpu: 4}}|limits:{cpu:4,memory:
resources: {limits: {cpu: 4}}|requests:{cpu:2,memory:
resources: {limits: {cpu: 500m}}|requests:{cpu:500m,memory:
resources: {limits: {cpu: 500m}}|--threads=1
resources: {limits: {memory: 9Gi}}|limits:{memory:9Gi},requests:{cpu:2,memory:
resources: {limits: {memory: 1Gi}}|limits:{memory:1Gi},requests:{cpu:2,memory:1Gi}
resources: {limits: {memory: 500000000}}|limits:{memory:500000000},requests:{cpu:2,memory:500000000}
resources: {requests: {memory: 9G}}|limits:{memory:9G},requests:{cpu:2,memory:9G}
resources: {requests: {memory: 1Gi}}|Mi},requests:{cpu:2,memory:1Gi}
podSecurityContext: {fsGroup: 7}|{fsGroup:7,runAsNonRoot:true,
securityContext: {readOnlyRootFilesystem: false}|{drop:[ALL]},readOnlyRootFilesystem:false}
serviceMonitor: {enabled: true, interval: 15s}|interval: 15s
END
    local rules
    rules=$(render --set={serviceMonitor,alerts}.enabled=true --set alerts.ruleLabels.team=games)
    expect_equal "$(grep -A1 'severity: ' <<<"$rules" | grep -c 'team: games')" \
        "$(grep -c 'alert: ' deploy/chart/alerts.yaml)"
}

# Each value in turn is left empty, in the chart and in a subchart, for which Helm has other rules.
check_empty_values() {
    local parent=$SCRATCH/parent path empty expected
    mkdir -p "$parent/charts"
    cp "$CHART" "$parent/charts"
    printf 'apiVersion: v2\nname: parent\nversion: 1.0.0\n' >"$parent/Chart.yaml"
    # render_both VALUES
    render_both() {
        render --values - <<<"{$1}"
        helm template dungeon "$parent" --values - <<<"{dungeon: {$1}}"
    }
    expected=$(render_both "")
    while read -r path; do
        empty="$path: null"
        [[ $path != *.* ]] || empty="${path%.*}: {${path#*.}: null}"
        [[ $path == maxConnectionAge || $(render_both "$empty") == "$expected" ]] ||
            fail "leaving $path empty does not give the default"
    done < <(awk -F '[ :]+' '/^[a-z]/ { print (top = $1) } /^  [a-z]/ { print top "." $2 }' deploy/chart/values.yaml)
    expect_equal "$(render_both 'podLabels: {a: null}, affinity: {podAffinity: null}')" "$expected"
    expect_equal "$(render_both 'maxConnectionAge: null')" "$(grep -v max-connection-age <<<"$expected")"

    # These show only when their part is on. Zero is not empty.
    expect_equal "$(render_both 'autoscaling: {enabled: true, maxReplicas: null, cpuPercent: null},
        networkPolicy: {enabled: true, callers: null, scrapers: null, meshPorts: null},
        serviceMonitor: {enabled: true, labels: null}, alerts: {enabled: true, labels: null, runbookUrl: null}')" \
        "$(render_both "$(printf '%s: {enabled: true}, ' autoscaling networkPolicy serviceMonitor alerts)")"
    expect_contains "$(render_both 'replicas: 0')" "replicas: 0"
}

# Without its link the chart renders the same, and refuses to guess a default that is not blank.
check_lost_link() {
    local chart=$SCRATCH/unlinked path
    cp -r deploy/chart "$chart"
    rm "$chart/defaults.yaml"
    expect_equal "$(helm template dungeon "$chart")" "$(render)"
    while read -r path; do
        [[ $path == maxConnectionAge ]] ||
            expect_contains "$(refused helm template dungeon "$chart" --set "$path=null")" "$path is empty"
    done < <(awk -F '[ :]+' '/^[a-z]/ { top = $1 } /: ([[{]|""|false)|:$/ { next }
        /^[a-z]/ { print top } /^  [a-z]/ { print top "." $2 }' deploy/chart/values.yaml)
}

# check_service_name RELEASE SERVICE [HELM FLAG...]: the alerts must follow the Service's name.
check_service_name() {
    local manifests
    manifests=$(helm template "$1" deploy/chart --set={serviceMonitor,alerts}.enabled=true "${@:3}")
    expect_equal "$(grep -A2 '^kind: Service$' <<<"$manifests" | grep -oP 'name: \K.*' | xargs)" "$2 $2-headless"
    expect_contains "$manifests" "job=\"$2-headless\""
}

# check_memory [HELM FLAG...]: the pod's limit is the bound that the server reports when it is
# started with the pod's arguments and its one variable, if any. Sets BOUND_MIB.
check_memory() {
    local manifests arguments variables bytes
    manifests=$(render --set "listenHost=127.0.0.1,grpcPort=$(free_port),adminPort=$(free_port)" "$@")
    mapfile -t arguments < <(grep -oP '^ +- \K--.*' <<<"$manifests")
    mapfile -t variables < <(sed -nE 's/.* env: \[\{"name":"(.*)","value":"(.*)"\}\]/\1=\2/p' <<<"$manifests")
    spawn server env "${variables[@]}" dungeon-server "${arguments[@]}"
    await_server
    bytes=$(metric "$ADMIN_ADDRESS" dungeon_memory_bound_bytes)
    [[ $bytes ]] || fail "the server has no dungeon_memory_bound_bytes"
    BOUND_MIB=$(((bytes + 1048575) / 1048576))
    expect_contains "${manifests//\"/}" "limits:{memory:${BOUND_MIB}Mi},requests:"
    expect_contains "${manifests//\"/}" ",memory:${BOUND_MIB}Mi}}"
}

# check_variable NAME VALUE STATUS: the server exits so, and the chart refuses the variable if and
# only if the server does. With nowhere to listen, good settings give 1, and a bad one gives 2.
check_variable() {
    local status=0 values="{memoryBudgetMiB: 64, env: [{name: $1, value: '$2'}]}"
    env "$1=$2" dungeon-server --memory-budget 64MiB --listen "unix:$SCRATCH/no/socket" || status=$?
    expect_equal "$1=$2 $status" "$1=$2 $3"
    if (($3 == 2)); then refused render --values - <<<"$values"; else render --values - <<<"$values"; fi
} >/dev/null

check_refusals() {
    local values complaint
    while IFS='|' read -r values complaint; do
        expect_contains "$(refused render --values - <<<"{$values}")" "$complaint"
    done <<'END'
memoryBudget: 1024|memoryBudget
memoryBudgetMiB: 1Gi|/memoryBudgetMiB
memoryBudgetMiB: 31|at least twice the message limit, which is 16MiB
adminPort: 50051|grpcPort and adminPort must differ
replicas: 11, autoscaling: {enabled: true}|from 1 to autoscaling.maxReplicas
replicas: 0, autoscaling: {enabled: true}|from 1 to autoscaling.maxReplicas
cpus: 0m|cpus must be more than 0
cpus: 1024.5|at most 1024
cpus: two|/cpus
minReadySeconds: 600|/minReadySeconds
maxConnectionAge: "300"|/maxConnectionAge
maxConnectionAge: 0s|/maxConnectionAge
listenHost: "0.0.0.0:50051"|/listenHost
image: {digest: abc123}|/image/digest
image: {pullSecrets: [my-secret]}|/image/pullSecrets
env: [{name: DUNGEON_MAX_COLS, value: 4096}]|/env/0/value
podLabels: {sidecar.istio.io/inject: true}|/podLabels
podAnnotations: {prometheus.io/port: 9090}|/podAnnotations
networkPolicy: {callers: [{matchLabels: {app: etl}}]}|matchLabels
maxConnectionAgeGrace: soon|/maxConnectionAgeGrace
maxConnectionAge: "", maxConnectionAgeGrace: 1m|maxConnectionAgeGrace needs maxConnectionAge
maxCalls: ""|/maxCalls
tls: ""|/tls
image: []|/image
env: [null]|/env/0
networkPolicy: {meshPorts: [null]}|/networkPolicy/meshPorts/0
tls: {mutual: true}|tls.mutual needs tls.secretName
tls: {secretName: tls, crl: true}|tls.crl needs tls.mutual
alerts: {enabled: true}|alerts.enabled needs serviceMonitor.enabled
tls: {secretName: tls, clientCaSecretName: ca}|tls.clientCaSecretName needs tls.mutual
enabled: false|only for a parent chart
commonLabels: {app.kubernetes.io/name: mine}|sets the label app.kubernetes.io/name itself
env: [{name: DUNGEON_MAX_CALLS, value: "9"}]|DUNGEON_MAX_CALLS in env has no effect
service: {type: ExternalName}|/service/type
image: {pullPolicy: always}|/image/pullPolicy
resources: {limit: {cpu: 1}}|limit
resources: {limits: {cpu: one}}|/resources/limits/cpu
serviceMonitor: {interval: 30}|/serviceMonitor/interval
alerts: {ruleLabels: {on-call: games}}|on-call
nameOverride: a.b|cannot name the Services
END
    render --values - >/dev/null <<'END'
{memoryBudgetMiB: 32, replicas: 11, listenHost: "[::]", maxConnectionAge: "", env: [
  {name: DUNGEON_MAX_COLS, value: $(WIDTH)},
  {name: DUNGEON_MAX_MESSAGE_BYTES, valueFrom: {configMapKeyRef: {name: limits, key: message}}}]}
END
}

check_lint
check_derived_values
check_effects
check_refusals
check_empty_values
check_lost_link

check_service_name games games-dungeon
check_service_name my-dungeon my-dungeon
check_service_name 2048 dungeon-2048
check_service_name 3d-dungeon dungeon-3d-dungeon
check_service_name 2048 bulk-2048 --set nameOverride=bulk
check_service_name "$(printf %053d 0)" "dungeon-$(printf %046d 0)"
expect_contains "$(refused helm template 2048 deploy/chart --set nameOverride=3d)" "starts with a letter"

check_variable DUNGEON_MAX_MESSAGE_BYTES 32MiB 1
check_variable DUNGEON_MAX_MESSAGE_BYTES 33554433 2
check_variable DUNGEON_MAX_MESSAGE_BYTES "33.5 mb" 1
check_variable DUNGEON_MAX_MESSAGE_BYTES 33.6MB 2
check_variable DUNGEON_MAX_MESSAGE_BYTES 1Gi 2
check_variable DUNGEON_MAX_ID_BYTES large 2
check_variable DUNGEON_MAX_COLS 0 2
check_variable DUNGEON_MAX_TABLE_CELLS 0 1
check_variable DUNGEON_MAX_TABLE_CELLS "" 2
check_variable DUNGEON_STALL_TIMEOUT "1min 30s" 1
check_variable DUNGEON_STALL_TIMEOUT 90 2

check_memory --set memoryBudgetMiB=2048,maxCalls=100,streamWindowKiB=1024,maxConnections=10,cpus=5
check_memory --set memoryBudgetMiB=32,maxCalls=1,streamWindowKiB=65,maxConnections=1,cpus=500m
check_memory --set 'memoryBudgetMiB=511,env[0].name=DUNGEON_MAX_MESSAGE_BYTES,env[0].value=200.5MB'
check_memory
# The figure may have a thousands separator, and the phrase may be wrapped.
documented=$(cat docs/*.md docs/*/*.md | tr -s '\n ' ' ' | grep -oP '[\d,]+(?= MiB at the defaults)' | sort -u)
expect_equal "${documented//,/} MiB in the docs" "$BOUND_MIB MiB in the docs"
