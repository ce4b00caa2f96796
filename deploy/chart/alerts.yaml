# Prometheus alert rules for a scrape job named "dungeon". The chart puts in its own job and namespace.
groups:
  - name: dungeon
    rules:
      - alert: DungeonDown
        expr: |
          sum by (namespace, job) (up{job="dungeon"}) == 0
          or absent(up{job="dungeon"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus can reach no replica.
          runbook_url: docs/runbook.md#dungeondown

      - alert: DungeonOverloaded
        # Health checks are left out, or they would hide the refusals of a quiet service.
        expr: |
          sum by (namespace, job) (rate(dungeon_refusals_total{job="dungeon", reason="OVERLOADED"}[5m]))
          / sum by (namespace, job) (rate(grpc_server_call_started_total{job="dungeon", grpc_method=~"dungeon.+"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are refused as OVERLOADED."
          runbook_url: docs/runbook.md#dungeonoverloaded

      - alert: DungeonSlow
        # Only Solve, since a stream lasts as long as its caller likes.
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(
            grpc_server_call_duration_seconds_bucket{job="dungeon", grpc_method="dungeon.v1.DungeonService/Solve"}[5m]
          ))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of Solve calls take over a second.
          runbook_url: docs/runbook.md#dungeonslow

      - alert: DungeonInternalErrors
        # A status has no series until its first call, and increase() misses that one. The second
        # term catches it.
        expr: |
          sum by (namespace, job) (
            increase(grpc_server_call_duration_seconds_count{job="dungeon", grpc_status="INTERNAL"}[15m]) > 0
            or (
              grpc_server_call_duration_seconds_count{job="dungeon", grpc_status="INTERNAL"}
              unless last_over_time(grpc_server_call_duration_seconds_count{job="dungeon"}[1h] offset 15m)
            )
            or increase(dungeon_item_errors_total{job="dungeon", reason="PANIC"}[15m]) > 0
          )
        labels: {severity: warning}
        annotations:
          summary: A call ended as INTERNAL, or a batch item met a bug.
          runbook_url: docs/runbook.md#dungeoninternalerrors

      - alert: DungeonEvictingCallers
        expr: sum by (namespace, job, cause) (rate(dungeon_reclaimed_total{job="dungeon"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Idle callers keep being evicted to make room under {{ $labels.cause }}.
          runbook_url: docs/runbook.md#dungeonevictingcallers

      - alert: DungeonConnectionsFailing
        expr: |
          sum by (namespace, job, cause) (rate(
            dungeon_transport_errors_total{job="dungeon", cause=~"connection_limit|tls_handshake"}[5m]
          )) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Connections keep failing with {{ $labels.cause }}.
          runbook_url: docs/runbook.md#dungeonconnectionsfailing

      - alert: DungeonCertificateExpiring
        # cert-manager renews with a third of the lifetime left, however short that is.
        expr: |
          min by (namespace, job) (
            dungeon_tls_certificate_expiry_timestamp_seconds{job="dungeon"} - time()
            < clamp_max(dungeon_tls_certificate_lifetime_seconds{job="dungeon"} / 4, 7 * 24 * 3600)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server's certificate is about to expire.
          runbook_url: docs/runbook.md#dungeoncertificateexpiring

      - alert: DungeonTlsFilesRejected
        expr: max by (namespace, job) (dungeon_tls_files_rejected{job="dungeon"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: New TLS files were not taken, so a renewal or a revocation has had no effect.
          runbook_url: docs/runbook.md#dungeontlsfilesrejected
