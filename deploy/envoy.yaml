# Envoy in front of the chart's headless Service: gRPC and JSON on port 8080.
# If your replicas are elsewhere, change the one address in `clusters`. They are called without TLS.
# It reads dungeon.binpb from its working folder; docs/deployment.md says how to make that.
# It needs Envoy 1.36 or later, for request_body_buffer_limit.
admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 9901}}

static_resources:
  listeners:
    - address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: dungeon
                # With windows this far apart, an unread stream holds up no other call.
                http2_protocol_options:
                  initial_stream_window_size: 1048576
                  initial_connection_window_size: 1073741824
                  max_concurrent_streams: 100
                route_config:
                  virtual_hosts:
                    - name: dungeon
                      domains: ["*"]
                      routes:
                        # The unary calls, which are safe to repeat.
                        - match:
                            safe_regex: {regex: '/dungeon\.v1\.DungeonService/(Solve|SolveStack|GetInfo)'}
                          # A retry needs the whole request: --max-message-bytes and a little more.
                          request_body_buffer_limit: 17000000
                          route:
                            cluster: dungeon
                            timeout: 60s
                            retry_policy:
                              retry_on: unavailable,reset,connect-failure,refused-stream
                              num_retries: 3
                              # Envoy does not heed the server's grpc-retry-pushback-ms.
                              retry_back_off: {base_interval: 0.05s, max_interval: 1s}
                              host_selection_retry_max_attempts: 5
                              retry_host_predicate:
                                - name: envoy.retry_host_predicates.previous_hosts
                                  typed_config:
                                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                        # Streams, health and reflection. By default Envoy cuts a stream 15 s after
                        # its client stops sending, or after 5 minutes of quiet.
                        - match: {prefix: /}
                          route:
                            cluster: dungeon
                            timeout: 0s
                            idle_timeout: 0s
                http_filters:
                  - name: envoy.filters.http.grpc_json_transcoder
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder
                      proto_descriptor: dungeon.binpb
                      services: [dungeon.v1.DungeonService]
                      auto_mapping: true
                      convert_grpc_status: true
                      max_request_body_size: 17000000
                      max_response_body_size: 17000000
                      print_options: {preserve_proto_field_names: true, always_print_primitive_fields: true}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: dungeon
      type: STRICT_DNS
      load_assignment:
        cluster_name: dungeon
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: dungeon-headless, port_value: 50051}}}
      # Not LEAST_REQUEST: a full replica refuses at once, so it would look idle and draw every call.
      lb_policy: ROUND_ROBIN
      # Otherwise Envoy ignores health once most replicas are draining.
      common_lb_config: {healthy_panic_threshold: {value: 0}}
      # These count all replicas together. The default of 1,024 calls would cap the fleet at what two
      # replicas take, and a replica that goes leaves far more than the default 3 calls to retry.
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000, max_retries: 1024}]
      health_checks:
        # Often enough to see NOT_SERVING well within --drain-delay.
        - grpc_health_check: {service_name: dungeon.v1.DungeonService}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 3s
          healthy_threshold: 1
          unhealthy_threshold: 2
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              initial_stream_window_size: 1048576
              initial_connection_window_size: 1073741824
              max_concurrent_streams: 100
              # With no timeout on streams, only pings find a replica whose machine has gone.
              connection_keepalive: {interval: 5s, timeout: 5s}
