# For `promtool test rules`, on a release named dungeon in the namespace prod. A sample a minute.
rule_files: [rules.yaml]
tests:
  - name: one replica goes, then the other, and then both targets, while another release stays up
    interval: 1m
    input_series:
      - {series: 'up{namespace="prod", job="dungeon-headless", pod="a"}', values: 0x30 stale}
      - {series: 'up{namespace="prod", job="dungeon-headless", pod="b"}', values: 1x19 0x10 stale}
      - {series: 'up{namespace="test", job="dungeon-headless", pod="c"}', values: 1x60}
    alert_rule_test:
      - {alertname: DungeonDown, eval_time: 24m}
      - &down
        alertname: DungeonDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {namespace: prod, job: dungeon-headless, severity: critical}
            exp_annotations:
              summary: Prometheus can reach no replica.
              runbook_url: /runbook#dungeondown
      - {<<: *down, eval_time: 50m}

  - name: refusals rise from 4% to 10% of the calls, among many health checks and other refusals
    interval: 1m
    input_series:
      - series: grpc_server_call_started_total{namespace="prod", job="dungeon-headless", grpc_method="dungeon.v1.DungeonService/Solve"}
        values: 0+100x60
      - series: grpc_server_call_started_total{namespace="prod", job="dungeon-headless", grpc_method="grpc.health.v1.Health/Check"}
        values: 0+1000x60
      - series: dungeon_refusals_total{namespace="prod", job="dungeon-headless", reason="OVERLOADED"}
        values: 0+4x30 130+10x29
      - series: dungeon_refusals_total{namespace="prod", job="dungeon-headless", reason="LIMIT_EXCEEDED"}
        values: 0+50x60
    alert_rule_test:
      - {alertname: DungeonOverloaded, eval_time: 38m}
      - alertname: DungeonOverloaded
        eval_time: 45m
        exp_alerts:
          - exp_labels: &warning {namespace: prod, job: dungeon-headless, severity: warning}
            exp_annotations:
              summary: 10% of calls are refused as OVERLOADED.
              runbook_url: /runbook#dungeonoverloaded

  - name: 2% of Solve calls turn slow, beside batches that are always long
    interval: 1m
    input_series:
      - series: grpc_server_call_duration_seconds_bucket{namespace="prod", job="dungeon-headless", grpc_method="dungeon.v1.DungeonService/Solve", le="1"}
        values: 0+995x30 30830+980x29
      - series: grpc_server_call_duration_seconds_bucket{namespace="prod", job="dungeon-headless", grpc_method="dungeon.v1.DungeonService/Solve", le="5"}
        values: 0+1000x60
      - series: grpc_server_call_duration_seconds_bucket{namespace="prod", job="dungeon-headless", grpc_method="dungeon.v1.DungeonService/Solve", le="+Inf"}
        values: 0+1000x60
      - series: grpc_server_call_duration_seconds_bucket{namespace="prod", job="dungeon-headless", grpc_method="dungeon.v1.DungeonService/SolveBatch", le="+Inf"}
        values: 0+1000x60
    alert_rule_test:
      - {alertname: DungeonSlow, eval_time: 38m}
      - alertname: DungeonSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: More than 1% of Solve calls take over a second.
              runbook_url: /runbook#dungeonslow

  - name: a first INTERNAL at 10m, a second at 60m and an item's panic at 100m each fire, and pass
    interval: 1m
    input_series:
      - series: grpc_server_call_duration_seconds_count{namespace="prod", job="dungeon-headless", grpc_status="INTERNAL"}
        values: _x10 1x49 2x60
      - series: grpc_server_call_duration_seconds_count{namespace="prod", job="dungeon-headless", grpc_status="INVALID_ARGUMENT"}
        values: 0+5x120
      - series: dungeon_item_errors_total{namespace="prod", job="dungeon-headless", reason="PANIC"}
        values: 0x99 1x20
    alert_rule_test:
      - {alertname: DungeonInternalErrors, eval_time: 9m}
      - &internal
        alertname: DungeonInternalErrors
        eval_time: 11m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: A call ended as INTERNAL, or a batch item met a bug.
              runbook_url: /runbook#dungeoninternalerrors
      - {alertname: DungeonInternalErrors, eval_time: 59m}
      - {<<: *internal, eval_time: 61m}
      - {alertname: DungeonInternalErrors, eval_time: 99m}
      - {<<: *internal, eval_time: 101m}

  - name: evictions go on under one limit, and come in one burst under another
    interval: 1m
    input_series:
      - series: dungeon_reclaimed_total{namespace="prod", job="dungeon-headless", cause="max_calls"}
        values: 0+1x30
      - series: dungeon_reclaimed_total{namespace="prod", job="dungeon-headless", cause="memory_budget"}
        values: 0x17 500x12
    alert_rule_test:
      - alertname: DungeonEvictingCallers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {<<: *warning, cause: max_calls}
            exp_annotations:
              summary: Idle callers keep being evicted to make room under max_calls.
              runbook_url: /runbook#dungeonevictingcallers

  - name: handshakes keep failing, the connection limit is met once, and clients reset streams
    interval: 1m
    input_series:
      - series: dungeon_transport_errors_total{namespace="prod", job="dungeon-headless", cause="tls_handshake"}
        values: 0+1x30
      - series: dungeon_transport_errors_total{namespace="prod", job="dungeon-headless", cause="connection_limit"}
        values: 0x17 500x12
      - series: dungeon_transport_errors_total{namespace="prod", job="dungeon-headless", cause="stream_reset"}
        values: 0+100x30
    alert_rule_test:
      - alertname: DungeonConnectionsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {<<: *warning, cause: tls_handshake}
            exp_annotations:
              summary: Connections keep failing with tls_handshake.
              runbook_url: /runbook#dungeonconnectionsfailing

  - name: one replica's certificate has a week left at 30m and is renewed at 60m, as the other's was
    interval: 1m
    input_series:
      - series: dungeon_tls_certificate_expiry_timestamp_seconds{namespace="prod", job="dungeon-headless", pod="a"}
        values: 606600x59 7776000x10
      - series: dungeon_tls_certificate_expiry_timestamp_seconds{namespace="prod", job="dungeon-headless", pod="b"}
        values: 7776000x70
      - series: dungeon_tls_certificate_lifetime_seconds{namespace="prod", job="dungeon-headless", pod="a"}
        values: 7776000x70
      - series: dungeon_tls_certificate_lifetime_seconds{namespace="prod", job="dungeon-headless", pod="b"}
        values: 7776000x70
    alert_rule_test:
      - {alertname: DungeonCertificateExpiring, eval_time: 34m}
      - alertname: DungeonCertificateExpiring
        eval_time: 37m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The server's certificate is about to expire.
              runbook_url: /runbook#dungeoncertificateexpiring
      - {alertname: DungeonCertificateExpiring, eval_time: 61m}

  - name: a certificate that lasts an hour is renewed at 40m, and then not again
    interval: 1m
    input_series:
      - series: dungeon_tls_certificate_expiry_timestamp_seconds{namespace="prod", job="dungeon-headless", pod="a"}
        values: 3600x39 6000x60
      - series: dungeon_tls_certificate_lifetime_seconds{namespace="prod", job="dungeon-headless", pod="a"}
        values: 3600x100
    alert_rule_test:
      - {alertname: DungeonCertificateExpiring, eval_time: 39m}
      - {alertname: DungeonCertificateExpiring, eval_time: 89m}
      - alertname: DungeonCertificateExpiring
        eval_time: 92m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: The server's certificate is about to expire.
              runbook_url: /runbook#dungeoncertificateexpiring

  - name: one replica rejects its files for two minutes, and then for good
    interval: 1m
    input_series:
      - series: dungeon_tls_files_rejected{namespace="prod", job="dungeon-headless", pod="a"}
        values: 0x4 1x1 0x12 1x20
      - series: dungeon_tls_files_rejected{namespace="prod", job="dungeon-headless", pod="b"}
        values: 0x40
    alert_rule_test:
      - {alertname: DungeonTlsFilesRejected, eval_time: 6m}
      - {alertname: DungeonTlsFilesRejected, eval_time: 24m}
      - alertname: DungeonTlsFilesRejected
        eval_time: 26m
        exp_alerts:
          - exp_labels: *warning
            exp_annotations:
              summary: New TLS files were not taken, so a renewal or a revocation has had no effect.
              runbook_url: /runbook#dungeontlsfilesrejected
