#!/usr/bin/env bash
# The metrics pass Prometheus's own lint, and the chart's alerts fire when they should.
source "$(dirname "$0")/../deploy/lib.sh"
begin_check
need_promtool
need_conda helm kubernetes-helm
need_apt curl openssl
start_server

# Traffic brings every family of metrics into being.
dungeon health --server "$ADDRESS"
expect_equal "$(dungeon solve --server "$ADDRESS" '[[-6]]')" 7
curl -fsS --http2-prior-knowledge -H 'content-type: application/grpc' -d '' "http://$ADDRESS/no/such"
# A batch of one empty item, which `dungeon` would not send.
printf '\0\0\0\0\2\n\0' | curl -fsS --http2-prior-knowledge -H 'content-type: application/grpc' \
    --data-binary @- -o /dev/null "http://$ADDRESS/dungeon.v1.DungeonService/SolveBatch"

has_counted() { [[ $(metric "$ADMIN_ADDRESS" "$1") == 1 ]]; }
calls=grpc_server_call_duration_seconds_count
for series in dungeon_grids_total 'dungeon_item_errors_total{reason="EMPTY_GRID"}' \
    "$calls"'{grpc_method="dungeon.v1.DungeonService/Solve",grpc_status="OK"}' \
    "$calls"'{grpc_method="other",grpc_status="UNIMPLEMENTED"}'; do
    wait_for "$series to be 1" has_counted "$series"
done

curl -fsS "http://$ADMIN_ADDRESS/metrics" >"$SCRATCH/metrics"

# A few metrics exist only with TLS.
(cd "$SCRATCH" && new_key server)
start_server --tls-cert "$SCRATCH/server.crt" --tls-key "$SCRATCH/server.key"
curl -fsS "http://$ADMIN_ADDRESS/metrics" | grep dungeon_tls_ >>"$SCRATCH/metrics"
promtool check metrics <"$SCRATCH/metrics"

# The reference lists every metric, apart from Prometheus's own about the process.
expect_equal "$(grep -oP '^# TYPE \K(dungeon|grpc)_\w+' "$SCRATCH/metrics" | sort)" \
    "$(grep '^| `' docs/reference/metrics.md | cut -d'|' -f2 | grep -oP '`\K(dungeon|grpc)_\w+' | sort)"

# The rules are tested as the chart renders them.
helm template dungeon deploy/chart --namespace prod --show-only templates/prometheus-rule.yaml \
    --set serviceMonitor.enabled=true,alerts.enabled=true,alerts.runbookUrl=/runbook |
    sed '1,/^spec:/d' >"$SCRATCH/rules.yaml"
cp tests/peers/deploy/alert-tests.yaml "$SCRATCH"
promtool check rules deploy/chart/alerts.yaml
promtool test rules "$SCRATCH/alert-tests.yaml"

# Those tests make up their series, so each name and label in a rule is also sought in the server's.
names=$(grep -oP '\b(dungeon|grpc)_\w+(?={)' deploy/chart/alerts.yaml | sort -u)
for name in $names; do
    grep -q "^${name}[{ ]" "$SCRATCH/metrics" || fail "an alert uses $name, which the server does not have"
done
values=$(grep -oP '\b(reason|cause)=~?"\K[^"]+' deploy/chart/alerts.yaml)
for value in ${values//|/ }; do
    grep -qF "=\"$value\"" "$SCRATCH/metrics" || fail "an alert uses $value, which no series has"
done

alerts=$(grep -oP 'alert: \K\w+' deploy/chart/alerts.yaml)
expect_equal "$(grep -oP 'runbook.md#\K.*' deploy/chart/alerts.yaml)" "${alerts,,}"
expect_equal "$(grep -oP '^## \KDungeon\w+$' docs/runbook.md)" "$alerts"
expect_equal "$(grep -oP 'alertname: \K\w+' "$SCRATCH/alert-tests.yaml" | uniq)" "$alerts"
