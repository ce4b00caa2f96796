//! Spans, exported to a real collector.

use std::{convert::Infallible, fs, process::Command, sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::any_value::Value,
    trace::v1::Span,
};
use prost::Message;
use rustix::process::Signal;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

use crate::{
    bare::Connection,
    common::{Authority, Identity, PATIENCE, Server},
    support::*,
    telemetry::TRACEPARENT,
};

struct Collector(mpsc::UnboundedSender<(HeaderMap, ExportTraceServiceRequest)>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.take(
            request.metadata().clone().into_headers(),
            request.into_inner(),
        )
        .await;
        Ok(Response::new(Default::default()))
    }
}

impl Collector {
    /// It takes a moment, which a timeout of no time at all would not allow.
    async fn take(&self, headers: HeaderMap, export: ExportTraceServiceRequest) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.0.send((headers, export)).unwrap();
    }

    async fn serve(self, protocol: &str, listener: TcpListener) {
        if protocol.eq_ignore_ascii_case("grpc") {
            let serving =
                tonic::transport::Server::builder().add_service(TraceServiceServer::new(self));
            return serving
                .serve_with_incoming(TcpIncoming::from(listener))
                .await
                .unwrap();
        }
        let export =
            hyper::service::service_fn(|request: http::Request<hyper::body::Incoming>| async {
                assert_eq!(request.uri().path(), "/v1/traces");
                let (head, body) = request.into_parts();
                let body: Bytes = body.collect().await.unwrap().to_bytes();
                self.take(head.headers, Message::decode(body).unwrap())
                    .await;
                Ok::<_, Infallible>(http::Response::new(String::new()))
            });
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        let _ = hyper::server::conn::http1::Builder::new()
            .serve_connection(socket, export)
            .await;
    }
}

fn exporting_to(listener: &TcpListener, protocol: &str, delay_ms: &str) -> Command {
    let mut command = Server::command();
    command.envs([
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &*format!("http://{}", listener.local_addr().unwrap()),
        ),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_BSP_SCHEDULE_DELAY", delay_ms),
    ]);
    command
}

/// Makes a batch and a call to an unknown method, stops the server, and gives what it exported.
async fn spans(
    protocol: &'static str,
    variables: &[(&str, &str)],
    tls: Option<&Identity>,
) -> (Vec<Span>, String, HeaderMap) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = exporting_to(&listener, protocol, "3600000");
    if let Some(identity) = tls {
        command.env(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            behind_tls(&listener, identity, protocol).await,
        );
    }
    let mut server = Server::spawn(command.envs(variables.iter().copied()));
    let (sink, mut exports) = mpsc::unbounded_channel();
    tokio::spawn(Collector(sink).serve(protocol, listener));

    let connection = Connection::open(&server).await;
    let headers = [
        ("traceparent", TRACEPARENT),
        ("tracestate", "a=1, b=2"),
        ("tracestate", "c=3"),
        ("l5d-client-id", "jobs"),
    ];
    let mut call = connection.call_with("SolveBatch", &headers).await;
    call.send(&batch_of(rows(&classic())))
        .send(&batch_of(rows(&classic())))
        .end();
    while call.next::<()>().await.unwrap().is_some() {}
    connection.call("/made.Up/Method").await.failure().await;
    server.signal(Signal::TERM);
    assert!(server.wait().success());

    let Ok((headers, mut export)) = exports.try_recv() else {
        return (vec![], server.logs(), HeaderMap::new());
    };
    let mut export = export.resource_spans.remove(0);
    assert!(format!("{:?}", export.resource).contains("dungeon-server"));
    (export.scope_spans.remove(0).spans, server.logs(), headers)
}

/// Puts TLS in front of a listener, and gives its URL.
async fn behind_tls(plain: &TcpListener, identity: &Identity, protocol: &str) -> String {
    #[allow(deprecated)]
    let mut config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(&identity.cert).unwrap()],
            PrivateKeyDer::from_pem_slice(&fs::read(&identity.key).unwrap()).unwrap(),
        )
        .unwrap();
    config
        .alpn_protocols
        .extend((protocol == "grpc").then(|| b"h2".into()));
    let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let back = plain.local_addr().unwrap();
    let url = format!("https://{}", front.local_addr().unwrap());
    tokio::spawn(async move {
        let socket = front.accept().await?.0;
        let mut socket = TlsAcceptor::from(Arc::new(config)).accept(socket).await?;
        tokio::io::copy_bidirectional(&mut socket, &mut TcpStream::connect(back).await?).await
    });
    url
}

fn attribute(span: &Span, key: &str) -> Option<String> {
    match span
        .attributes
        .iter()
        .find(|it| it.key == key)?
        .value
        .clone()?
        .value?
    {
        Value::StringValue(text) => Some(text),
        Value::IntValue(number) => Some(number.to_string()),
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_call_has_one_span_in_its_callers_trace_flushed_on_exit() {
    for protocol in ["grpc", "http/protobuf"] {
        let [batch, unknown] = spans(protocol, &[], None).await.0.try_into().unwrap();
        let hex = |id: &[u8]| {
            id.iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        };
        assert_eq!(batch.name, "dungeon.v1.DungeonService/SolveBatch");
        assert_eq!(
            format!(
                "00-{}-{}-01",
                hex(&batch.trace_id),
                hex(&batch.parent_span_id)
            ),
            TRACEPARENT
        );
        assert_eq!(batch.trace_state, "a=1,b=2,c=3");
        for (span, key, expected) in [
            (&batch, "dungeon.caller", Some("jobs")),
            (&batch, "network.peer.address", Some("127.0.0.1")),
            (&batch, "dungeon.cells", Some("18")),
            (&batch, "error.type", None),
            (&unknown, "error.type", Some("UNIMPLEMENTED")),
            (&unknown, "rpc.method", Some("_OTHER")),
            (&unknown, "rpc.method_original", Some("made.Up/Method")),
        ] {
            assert_eq!(attribute(span, key).as_deref(), expected, "{key}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collector_behind_tls_gets_spans_only_if_it_is_trusted() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let identity = ours.issue("collector");
    for protocol in ["grpc", "http/protobuf"] {
        for (variable, authority, count) in [
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &ours, 2),
            ("SSL_CERT_FILE", &ours, 2),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &theirs, 0),
        ] {
            let (spans, log, _) =
                spans(protocol, &[(variable, &authority.cert)], Some(&identity)).await;
            assert_eq!(spans.len(), count, "{protocol} {variable}: {log}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn values_are_read_in_any_case_and_an_unknown_one_is_only_warned_of() {
    for (variable, count, warns) in [
        (("OTEL_TRACES_EXPORTER", "OTLP"), 2, false),
        (("OTEL_TRACES_EXPORTER", "None"), 0, false),
        (("OTEL_TRACES_EXPORTER", "zipkin"), 2, true),
        (("OTEL_TRACES_SAMPLER", "ParentBased_Always_Off"), 1, false),
        (("OTEL_TRACES_SAMPLER", "always_off"), 0, false),
        (("OTEL_TRACES_SAMPLER", "xray"), 2, true),
        (("OTEL_EXPORTER_OTLP_CERTIFICATE", "Cargo.toml"), 2, true),
    ] {
        let (spans, log, _) = spans("GRPC", &[variable], None).await;
        assert_eq!(
            (spans.len(), log.contains("WARN")),
            (count, warns),
            "{variable:?}: {log}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_variable_counts_as_unset() {
    let empty = [
        "HEADERS",
        "ENDPOINT",
        "PROTOCOL",
        "TIMEOUT",
        "CERTIFICATE",
        "COMPRESSION",
    ]
    .map(|setting| format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
    let others = [
        "OTEL_BSP_MAX_QUEUE_SIZE",
        "OTEL_TRACES_SAMPLER",
        "OTEL_TRACES_EXPORTER",
        "OTEL_SERVICE_NAME",
    ];
    let mut variables = vec![("OTEL_EXPORTER_OTLP_HEADERS", "key=a%20b=, team = x")];
    variables.extend(
        empty
            .iter()
            .map(String::as_str)
            .chain(others)
            .map(|name| (name, "")),
    );
    for protocol in ["grpc", "http/protobuf"] {
        let (spans, log, headers) = spans(protocol, &variables, None).await;
        assert_eq!(
            (spans.len(), log.contains("WARN")),
            (2, false),
            "{protocol}: {log}"
        );
        assert_eq!([&headers["key"], &headers["team"]], ["a b=", "x"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_headers_for_traces_replace_the_general_ones() {
    let variables = [
        ("OTEL_EXPORTER_OTLP_HEADERS", "all=1"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "own=2"),
    ];
    for protocol in ["grpc", "http/protobuf"] {
        let headers = spans(protocol, &variables, None).await.2;
        assert_eq!(headers.get_all("own").iter().collect::<Vec<_>>(), ["2"]);
        assert!(!headers.contains_key("all"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timeout_of_zero_is_no_limit_and_an_unusable_value_is_only_warned_of() {
    for protocol in ["grpc", "http/protobuf"] {
        for (variable, warns) in [
            (("OTEL_EXPORTER_OTLP_TIMEOUT", "0"), false),
            (("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "0"), false),
            (("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "-1"), true),
            (("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"), true),
            (("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "pigeon"), true),
            (("OTEL_BSP_SCHEDULE_DELAY", "soon"), true),
            (("OTEL_BSP_MAX_QUEUE_SIZE", "0"), true),
            (("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999"), true),
            (("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"), true),
        ] {
            let (spans, log, _) = spans(protocol, &[variable], None).await;
            assert_eq!(
                (spans.len(), log.contains(variable.0)),
                (2, warns),
                "{variable:?}: {log}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_endpoint_is_warned_of_and_the_server_serves() {
    let general = "OTEL_EXPORTER_OTLP_ENDPOINT";
    let own = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    for (protocol, variable, endpoint, words) in [
        ("http/protobuf", general, format!("{address}"), "no scheme"),
        ("http/protobuf", own, format!("{address}"), "no scheme"),
        (
            "http/protobuf",
            general,
            format!("http:// {address}"),
            general,
        ),
        ("grpc", own, format!("http:// {address}"), own),
    ] {
        let mut command = exporting_to(&listener, protocol, "1");
        let server = Server::spawn(command.env(variable, endpoint));
        let line = server.log_line("not exporting traces");
        assert!(line.contains("WARN") && line.contains(words), "{line}");
        assert_serves(&server).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grpc_endpoint_needs_no_scheme() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = exporting_to(&listener, "grpc", "1");
    let address = listener.local_addr().unwrap().to_string();
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", address);
    command.env("OTEL_EXPORTER_OTLP_TRACES_INSECURE", "");
    let server = Server::spawn(command.env("OTEL_EXPORTER_OTLP_INSECURE", "true"));
    let (sink, mut exports) = mpsc::unbounded_channel();
    tokio::spawn(Collector(sink).serve("grpc", listener));
    assert_serves(&server).await;
    timeout(PATIENCE, exports.recv()).await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delay_of_zero_exports_at_once_without_spinning() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = exporting_to(&listener, "grpc", "0");
    let server = Server::spawn(command.env("RUST_LOG", "info,opentelemetry_sdk=debug"));
    let (sink, mut exports) = mpsc::unbounded_channel();
    tokio::spawn(Collector(sink).serve("grpc", listener));
    // The SDK says how long its thread sleeps between exports.
    let line = server.log_line("BatchSpanProcessor.ThreadStarted");
    assert!(line.contains("interval_in_millisecs=10 "), "{line}");
    assert_serves(&server).await;
    timeout(PATIENCE, exports.recv()).await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collector_that_never_answers_blocks_neither_calls_nor_the_exit() {
    for protocol in ["grpc", "http/protobuf"] {
        let deaf = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut server = Server::spawn(&mut exporting_to(&deaf, protocol, "1"));
        let mut client = connect(&server).await;
        // More spans than the exporter's queue holds.
        for _ in 0..3000 {
            assert_eq!(solve(&mut client, rows(&classic())).await.unwrap(), 7);
        }
        server.signal(Signal::TERM);
        assert!(server.wait().success());
    }
}
