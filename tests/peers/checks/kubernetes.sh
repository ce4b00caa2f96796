#!/usr/bin/env bash
# A real API server accepts the chart, and the real binary runs as the chart's pod describes it.
source "$(dirname "$0")/../deploy/lib.sh"
begin_check
need_conda helm kubernetes-helm
need_conda kubernetes kubernetes-server=1.34 kubernetes-client etcd
need_apt curl jq openssl

# The chart's Secret. Its one certificate is also the API server's, and every good client's.
secret=$SCRATCH/secret
mkdir "$secret"
(
    cd "$secret"
    make_authority
    make_certificate tls IP:127.0.0.1
    make_certificate revoked IP:127.0.0.1
    printf '[ca]\ndefault_ca = test\n[test]\ndatabase = index\ncrlnumber = number\n' >ca.conf
    touch index && echo 01 >number
    openssl ca -config ca.conf -cert ca.crt -keyfile ca.key -md sha256 -revoke revoked.crt
    openssl ca -config ca.conf -cert ca.crt -keyfile ca.key -md sha256 -gencrl -crldays 1 -out ca.crl
)

OPERATOR_TYPES=servicemonitors,prometheusrules,peerauthentications

start_api_server() {
    local etcd port token
    etcd=http://127.0.0.1:$(free_port) port=$(free_port) token=$(openssl rand -hex 16)
    spawn etcd etcd --data-dir "$SCRATCH/etcd" --unsafe-no-fsync --listen-client-urls "$etcd" \
        --advertise-client-urls "$etcd" --listen-peer-urls http://127.0.0.1:0
    echo "$token,admin,admin,system:masters" >"$SCRATCH/tokens"
    spawn api kube-apiserver --etcd-servers "$etcd" --secure-port "$port" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
        --tls-cert-file "$secret/tls.crt" --tls-private-key-file "$secret/tls.key" \
        --token-auth-file "$SCRATCH/tokens" --authorization-mode RBAC \
        --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer test \
        --service-account-key-file "$secret/tls.crt" \
        --service-account-signing-key-file "$secret/tls.key"

    # Nothing may point these tools at the caller's own cluster.
    unset "${!HELM_@}"
    export KUBECONFIG=$SCRATCH/kubeconfig KUBECACHEDIR=$SCRATCH/cache
    kubectl config set-cluster test --server "https://127.0.0.1:$port" \
        --certificate-authority "$secret/ca.crt"
    kubectl config set-credentials test --token "$token"
    kubectl config set-context test --cluster test --user test --namespace locked
    kubectl config use-context test
    wait_for "the API server" kubectl get --raw /readyz

    kubectl create namespace locked
    kubectl label namespace locked pod-security.kubernetes.io/{enforce,warn}=restricted
    kubectl create serviceaccount default
    kubectl apply -f tests/peers/deploy/operator-types.yaml
    wait_for "the operators' types" kubectl get "$OPERATOR_TYPES"
}

# field OBJECT FILTER: prints what a jq filter finds in it, on one line.
field() { kubectl get "$1" -o json | jq -r "$2" | xargs; }

# Creates a pod from the installed template, as a controller would, changed by a jq filter.
admit_pod() {
    kubectl get deployment dungeon -o json |
        jq ".spec.template | .apiVersion = \"v1\" | .kind = \"Pod\" | .metadata.name = \"p\" | $1" |
        kubectl create --dry-run=server -o json -f -
}

# upgrade KINDS [HELM FLAG...]: the release then has these kinds beside those it always has.
upgrade() {
    local kinds=$1
    shift
    helm template trial deploy/chart "$@" |
        kubectl create --dry-run=server --validate=strict --warnings-as-errors -f - >/dev/null
    helm upgrade dungeon deploy/chart --reset-values "$@" >/dev/null
    expect_equal "$(kubectl get "deploy,svc,pdb,hpa,netpol,$OPERATOR_TYPES" \
        --selector app.kubernetes.io/instance=dungeon -o jsonpath='{.items[*].kind}')" \
        "Deployment Service Service PodDisruptionBudget${kinds:+ $kinds}"
    admit_pod . >"$SCRATCH/pod.json"
}

pod() { jq -r ".spec | $1" "$SCRATCH/pod.json" | xargs; }
container() { jq -r ".spec.containers[0] | $1" "$SCRATCH/pod.json"; }

# probe NAME: does what the kubelet would for the pod's probe of that name.
probe() {
    local port
    if [[ $(container ".$1.grpc") != null ]]; then
        dungeon health --server "127.0.0.1:$(container ".$1.grpc.port")"
    else
        port=$(container ".$1.httpGet.port as \$name | .ports[] | select(.name == \$name).containerPort")
        curl -fsS "http://127.0.0.1:$port$(container ".$1.httpGet.path")"
    fi
}

is_unready() { ! probe readinessProbe; }

# Starts the pod's command line, with the Secret's folder in place of each mount.
start_pod() {
    local arguments variables mount
    mapfile -t arguments < <(container '.args[]')
    mapfile -t variables < <(container '.env[]? | "\(.name)=\(.value)"')
    for mount in $(container '.volumeMounts[]?.mountPath'); do
        arguments=("${arguments[@]/=$mount\//=$secret/}")
        variables=("${variables[@]/=$mount\//=$secret/}")
    done
    spawn pod env -i "${variables[@]}" "$DUNGEON_BIN/dungeon-server" "${arguments[@]}"
    await_server
    expect_equal "$ADDRESS" "127.0.0.1:$(container '.ports[] | select(.name == "grpc").containerPort')"
    probe readinessProbe
    probe livenessProbe
}

# stop_pod [CLIENT FLAG...]: on SIGTERM it turns unready, yet stays live and serves, then exits well.
stop_pod() {
    kill -TERM "$PID"
    wait_for "the pod to turn unready" is_unready
    probe livenessProbe
    expect_equal "$(dungeon solve --server "$ADDRESS" "$@" '[[-6]]')" 7
    wait "$PID"
}

# example TEXT: prints the name of a file with the documented values that have this text in them.
example() {
    chart_example "$1" >"$SCRATCH/$1.yaml"
    echo "$SCRATCH/$1.yaml"
}

check_install() {
    local install
    install=$(doc_block docs/deployment.md 'helm install')
    eval "${install/YOUR_REGISTRY/mine}"
    expect_contains "$(refused admit_pod 'del(.spec.securityContext)')" 'violates PodSecurity "restricted'
    expect_equal "$(field service/dungeon-headless .spec.clusterIP)" None
    expect_equal "$(admit_pod . | jq -r .spec.serviceAccountName)" dungeon
}

check_options() {
    local digest pin
    upgrade HorizontalPodAutoscaler --values "$(example autoscaling:)"
    expect_equal "$(field hpa/dungeon '.spec.metrics[].containerResource.container')" "$(container .name)"
    upgrade "ServiceMonitor PrometheusRule" --values "$(example alerts:)" --set serviceMonitor.interval=15s

    upgrade "" --set service.type=LoadBalancer,service.annotations.internal=yes,image.pullPolicy=Always \
        --set 'envFrom[0].secretRef.name=traces,podSecurityContext.fsGroup=7,securityContext.runAsUser=7'
    expect_equal "$(field service/dungeon '.spec.type, .metadata.annotations.internal')" "LoadBalancer yes"
    expect_equal "$(field service/dungeon-headless .spec.type)" ClusterIP

    kubectl create priorityclass batch-high --value 1000
    upgrade "" --values "$(example zoneSpread:)"
    expect_equal "$(pod '.priority, (.affinity | keys[]), .topologySpreadConstraints[].topologyKey')" \
        "1000 nodeAffinity kubernetes.io/hostname topology.kubernetes.io/zone"

    upgrade "" --set 'image.tag=v1,image.pullSecrets[0].name=pull,cpus=0.25' \
        --set 'nodeSelector.pool=a,tolerations[0].operator=Exists'
    expect_equal "$(container .resources.requests.cpu)" 250m
    digest=$(openssl rand -hex 32) pin=$(doc_block docs/deployment.md image.digest)
    eval "${pin/DIGEST/$digest}" >/dev/null
    expect_equal "$(field deploy/dungeon '.spec.template.spec.containers[].image')" \
        "dungeon-solver:v1@sha256:$digest"

    local rules='.spec.ingress[] | (.from[] | .[].matchLabels[]? // keys[]), .ports[].port'
    upgrade NetworkPolicy --values "$(example callers:)"
    expect_equal "$(field networkpolicy/dungeon "$rules")" "monitoring 9090 etl 50051"
    upgrade NetworkPolicy --values "$(example linkerd.io)" --set networkPolicy.enabled=true
    expect_equal "$(field networkpolicy/dungeon "$rules")" "podSelector 9090 4143 podSelector 50051 4143"
    expect_contains "$(jq -c .metadata.annotations "$SCRATCH/pod.json")" linkerd.io

    upgrade PeerAuthentication --values "$(example istio.io)" --set adminPort=9191
    expect_contains "$(jq -c .metadata.annotations "$SCRATCH/pod.json")" istio.io
    expect_equal "$(field peerauthentication/dungeon '.spec | .mtls.mode, .portLevelMtls."9191".mode')" \
        "STRICT PERMISSIVE"
    expect_equal "$(field peerauthentication/dungeon .spec.selector)" "$(field deploy/dungeon .spec.selector)"

    helm upgrade dungeon deploy/chart --reset-values --set serviceAccountName=default >/dev/null
    expect_equal "$(admit_pod . | jq -r .spec.serviceAccountName)" default
    expect_contains "$(refused kubectl get serviceaccount dungeon)" NotFound
}

check_pods() {
    local loopback trust=(--ca-cert "$secret/ca.crt")
    local identity=(--cert "$secret/tls.crt" --key "$secret/tls.key")
    loopback=listenHost=127.0.0.1,grpcPort=$(free_port),adminPort=$(free_port)

    upgrade "" --set "$loopback" --values "$(example DUNGEON_MAX_COLS)"
    expect_equal "$(container '.readinessProbe | has("grpc")')" true
    start_pod
    expect_contains "$(dungeon info --server "$ADDRESS")" "max_cols: 4096"
    stop_pod

    # The server warns at its start unless it finds the collector's certificate.
    upgrade "" --set "$loopback" --values "$(example extraVolumes:)" \
        --set "env[1].name=OTEL_EXPORTER_OTLP_ENDPOINT,env[1].value=https://127.0.0.1:$(free_port)" \
        --set 'env[2].name=OTEL_TRACES_SAMPLER,env[2].value=always_off'
    expect_equal "$(pod '.volumes[].configMap.name') $(container '.env | length')" "collector-ca 3"
    start_pod
    stop_pod
    refused grep WARN "$LOG"

    upgrade "" --set "$loopback,tls.secretName=dungeon-tls"
    expect_equal "$(pod '.volumes[].secret.secretName')" dungeon-tls
    start_pod
    stop_pod "${trust[@]}"

    upgrade "" --set "$loopback,tls.crl=true,maxConnectionAgeGrace=1m" --values "$(example tls:)"
    expect_contains "$(container '.args[]')" --tls-client-crl=/tls/ca.crl

    upgrade "" --set "$loopback,tls.crl=true,tls.clientCaSecretName=clients" --values "$(example tls:)"
    expect_equal "$(pod '.volumes[] | .name, .secret.secretName')" "tls dungeon-tls client-ca clients"
    expect_contains "$(container '.args[]')" --tls-client-ca=/client-ca/ca.crt
    start_pod
    refused dungeon health --server "$ADDRESS" "${trust[@]}"
    refused dungeon health --server "$ADDRESS" "${trust[@]}" \
        --cert "$secret/revoked.crt" --key "$secret/revoked.key"
    stop_pod "${trust[@]}" "${identity[@]}"
}

# install_released SERVER_SIDE [HELM FLAG...]: installs the chart in RELEASED, and sets RELEASE.
install_released() {
    RELEASE=dungeon-$SRANDOM
    helm install "$RELEASE" "$RELEASED" --server-side="$1" "${@:2}" >/dev/null
}

# expect_replicas COUNT upgrade|rollback [ARGUMENT...]: the number of pods after that Helm command.
expect_replicas() {
    helm "$2" "$RELEASE" "${@:3}" >/dev/null
    expect_equal "$(field "deploy/$RELEASE" .spec.replicas) after ${*:2}" "$1 after ${*:2}"
}

# The autoscaler writes to the same subresource as `kubectl scale`.
autoscale_to() { kubectl scale "deploy/$RELEASE" --replicas "$1"; }

# check_upgrade SERVER_SIDE: Helm 4 applies manifests on the server, and Helm 3 on the client.
check_upgrade() {
    local flag
    install_released "$1" --set replicas=4
    for flag in --reset-then-reuse-values --reuse-values; do
        expect_replicas 4 upgrade deploy/chart "$flag"
        expect_replicas 4 rollback 1
    done

    # Each step is taken twice, since a second upgrade must not let go of what the first one kept.
    expect_replicas 4 upgrade deploy/chart --set autoscaling.enabled=true
    expect_replicas 4 upgrade deploy/chart
    autoscale_to 7
    expect_replicas 7 upgrade deploy/chart
    expect_replicas 7 upgrade deploy/chart
    if [[ $1 == true ]]; then
        autoscale_to 9
        expect_replicas 9 rollback
        expect_contains "$(refused helm upgrade "$RELEASE" deploy/chart --reset-values)" conflict
        expect_replicas 2 upgrade deploy/chart --reset-values --force-conflicts
    fi

    # A release that has always had an autoscaler never names a number, so it can roll back.
    install_released "$1" --set autoscaling.enabled=true
    autoscale_to 7
    expect_replicas 7 upgrade deploy/chart
    expect_replicas 7 rollback
}

check_digit_names() {
    helm install 2048 deploy/chart >/dev/null
    expect_equal "$(kubectl get services --selector app.kubernetes.io/instance=2048 -o name | xargs)" \
        "service/dungeon-2048 service/dungeon-2048-headless"
}

# Each policy first stops the plain chart, and then admits it with the documented values.
check_policies() {
    local policy=(--values "$(example commonLabels:)")

    kubectl create quota cpu --hard limits.cpu=8
    # No controller runs here to count what is in use.
    kubectl patch quota cpu --subresource status --type merge \
        --patch '{"status": {"hard": {"limits.cpu": "8"}, "used": {"limits.cpu": "0"}}}'
    helm upgrade dungeon deploy/chart --reset-values >/dev/null
    wait_for "the quota" is_denied "must specify limits.cpu" admit_pod .
    upgrade "" "${policy[@]}"
    expect_equal "$(container '.resources | .limits.cpu, .limits.memory == .requests.memory' | xargs)" "2 true"
    kubectl delete quota cpu

    kubectl apply -f tests/peers/deploy/default-limit.yaml
    helm upgrade dungeon deploy/chart --reset-values >/dev/null
    wait_for "the default limit" is_denied "less than or equal to cpu limit" admit_pod .
    upgrade "" "${policy[@]}"
    upgrade "" --set resources.limits.cpu=1
    kubectl delete -f tests/peers/deploy/default-limit.yaml

    kubectl apply -f tests/peers/deploy/team-label.yaml
    wait_for "the label's policy" is_denied "needs a team label" \
        kubectl create serviceaccount unlabelled --dry-run=server
    expect_contains "$(refused helm install unlabelled deploy/chart)" "needs a team label"
    policy+=(--set={autoscaling,networkPolicy,serviceMonitor,alerts}.enabled=true --set istio.strictMtls=true)
    helm install labelled deploy/chart "${policy[@]}" >/dev/null
    # A running release can take the label too, since its selector stays as it is.
    helm upgrade dungeon deploy/chart --reset-values --values "$(example commonLabels:)" >/dev/null
    expect_equal "$(admit_pod . | jq -r .metadata.labels.team)" games
}

# is_denied TEXT COMMAND...: whether the command fails with this text.
is_denied() {
    local output
    ! output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]]
}

# Both aliases are in the release's name, which must not shorten them to the same thing.
check_subcharts() {
    local parent=$SCRATCH/parent alias
    mkdir -p "$parent/charts"
    cp -r deploy/chart "$parent/charts/dungeon"
    printf 'apiVersion: v2\nname: parent\nversion: 1.0.0\n' >"$parent/Chart.yaml"
    doc_block docs/deployment.md dependencies: >>"$parent/Chart.yaml"
    helm install online-bulk "$parent" --set global.team=a,bulk.enabled=true,bulk.replicas=5 \
        --set={online,bulk}.{serviceMonitor,alerts,networkPolicy}.enabled=true >/dev/null
    for alias in online:2 bulk:5; do
        local name=online-bulk-${alias%:*} selector
        selector=$(field "service/$name" '.spec.selector | to_entries | map("\(.key)=\(.value)") | join(",")')
        expect_equal "$(kubectl get deploy --selector "$selector" -o name)" "deployment.apps/$name"
        expect_equal "$(field "deploy/$name" .spec.replicas)" "${alias#*:}"
    done
    expect_equal "$(helm template r "$parent" --set bulk.enabled=false | grep -c '^kind: Deployment')" 1
    expect_contains "$(helm template r "$parent" --set bulk.nameOverride=dungeon)" "name: r-dungeon-headless"
}

start_api_server
check_install
check_options
check_subcharts
git archive "${RELEASES[-1]}" deploy/chart | tar -x -C "$SCRATCH"
RELEASED=$SCRATCH/deploy/chart
check_upgrade true
check_upgrade false
check_digit_names
check_pods
check_policies
