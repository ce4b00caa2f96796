//! Exports spans over OTLP, as OpenTelemetry's standard variables say.

use std::{env, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_http::{HttpClient, HttpError, hyper::HyperClient};
use opentelemetry_otlp::{
    Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    trace::{Sampler, SdkTracer, SdkTracerProvider},
};
use percent_encoding::percent_decode_str;
use tokio::runtime::Handle;
use tokio_rustls::rustls::RootCertStore;
use tonic::{metadata::MetadataMap, transport::ClientTlsConfig};
use tracing::{
    subscriber::{NoSubscriber, with_default},
    warn,
};

use crate::{crypto, parse::YEAR};

/// The most that a dead collector can add to an exit.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Spans wait in a bounded queue for a thread of their own, and are dropped when it is full.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn from_environment() -> Result<Option<Self>, String> {
        if !is_wanted() {
            return Ok(None);
        }
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let name = Resource::builder().build().get(&"service.name".into());
        if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
            resource = resource.with_service_name("dungeon-server");
        }
        // The SDK reads the sampler too, and would warn of every spelling but its own.
        let provider = with_default(NoSubscriber::new(), SdkTracerProvider::builder);
        let provider = provider
            .with_sampler(sampler())
            .with_resource(resource.build());
        let exporter = span_exporter().map_err(|error| format!("OTEL_EXPORTER_OTLP_*: {error}"))?;
        Ok(Some(Self(provider.with_batch_exporter(exporter).build())))
    }

    pub fn tracer(&self) -> SdkTracer {
        self.0.tracer(env!("CARGO_PKG_NAME"))
    }

    pub async fn flush(self) {
        // It blocks, and the exporter needs the runtime meanwhile.
        let flushing =
            tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIME));
        if let Ok(Err(error)) = flushing.await {
            warn!(%error, "some spans were not exported");
        }
    }
}

/// The specification counts an empty variable as unset, which the SDK does only for some.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The specification matches the values of these without regard to case.
fn choice(name: &str) -> String {
    variable(name).unwrap_or_default().to_ascii_lowercase()
}

/// As the specification asks, a value that cannot be used is warned of and then counts as unset.
fn parsed<T>(name: &str, parse: impl Fn(String) -> Option<T>) -> Option<T> {
    let value = parse(variable(name)?);
    if value.is_none() {
        warn!("ignoring {name}, whose value is not supported");
    }
    value
}

/// An exporter's setting, in its form for traces or else its general form.
fn otlp<T>(setting: &str, parse: impl Fn(String) -> Option<T>) -> Option<T> {
    parsed(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"), &parse)
        .or_else(|| parsed(&format!("OTEL_EXPORTER_OTLP_{setting}"), &parse))
}

fn is_wanted() -> bool {
    let exporters = choice("OTEL_TRACES_EXPORTER");
    let exporters: Vec<_> = exporters.split(',').map(str::trim).collect();
    for unknown in exporters
        .iter()
        .filter(|name| !["", "otlp", "none"].contains(name))
    {
        warn!(
            unknown,
            "ignoring a name in OTEL_TRACES_EXPORTER; expected otlp or none"
        );
    }
    let by_default = !exporters.contains(&"none") && otlp("ENDPOINT", Some).is_some();
    (exporters.contains(&"otlp") || by_default) && choice("OTEL_SDK_DISABLED") != "true"
}

fn sampler() -> Sampler {
    let by_parent = |root| Sampler::ParentBased(Box::new(root));
    let ratio = || parsed("OTEL_TRACES_SAMPLER_ARG", |ratio| ratio.parse().ok()).unwrap_or(1.0);
    let named = parsed("OTEL_TRACES_SAMPLER", |name| {
        let name = name.to_ascii_lowercase();
        let root = match name.trim_start_matches("parentbased_") {
            "always_on" => Sampler::AlwaysOn,
            "always_off" => Sampler::AlwaysOff,
            "traceidratio" => Sampler::TraceIdRatioBased(ratio()),
            _ => return None,
        };
        Some(if name.starts_with("parentbased_") {
            by_parent(root)
        } else {
            root
        })
    });
    named.unwrap_or_else(|| by_parent(Sampler::AlwaysOn))
}

fn span_exporter() -> Result<SpanExporter, Box<dyn std::error::Error>> {
    let roots = crypto::roots("the certificate", otlp("CERTIFICATE", Some));
    let roots = roots.inspect_err(|error| warn!(error, "trusting no collector over TLS"));
    let roots = roots.unwrap_or_else(|_| RootCertStore::empty());
    let timeout = match otlp("TIMEOUT", |millis| millis.parse().ok()).unwrap_or(10_000) {
        0 => YEAR,
        millis => Duration::from_millis(millis).min(YEAR),
    };
    let is_grpc = otlp("PROTOCOL", |protocol| {
        match &*protocol.to_ascii_lowercase() {
            "grpc" => Some(true),
            "http/protobuf" => Some(false),
            _ => None,
        }
    });
    if is_grpc == Some(true) {
        let mut exporter = SpanExporter::builder().with_tonic().with_timeout(timeout);
        if let Some(endpoint) = otlp("ENDPOINT", Some).filter(|it| !it.contains("://"))
            && otlp("INSECURE", Some).is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            exporter = exporter.with_endpoint(format!("http://{endpoint}"));
        }
        let tls = ClientTlsConfig::new().trust_anchors(roots.roots);
        let metadata = MetadataMap::from_headers(headers());
        return Ok(exporter
            .with_tls_config(tls)
            .with_metadata(metadata)
            .build()?);
    }
    let tls = crypto::client_trusting(roots).with_no_client_auth();
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1();
    let client = HyperClient::new(connector.build(), timeout, None);
    let client = OnRuntime(Arc::new(client), Handle::current(), headers());
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary);
    Ok(exporter
        .with_timeout(timeout)
        .with_http_client(client)
        .build()?)
}

/// `KEY=VALUE` pairs between commas, with their values percent-encoded.
fn headers() -> HeaderMap {
    let header = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        let value: Vec<u8> = percent_decode_str(value.trim()).collect();
        Some((
            key.trim().parse::<HeaderName>().ok()?,
            value.try_into().ok()?,
        ))
    };
    otlp("HEADERS", Some)
        .unwrap_or_default()
        .split(',')
        .filter_map(header)
        .collect()
}

/// The SDK exports from a plain thread, and hyper needs the runtime.
#[derive(Debug)]
struct OnRuntime(
    Arc<HyperClient<HttpsConnector<HttpConnector>>>,
    Handle,
    HeaderMap,
);

#[tonic::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        request.headers_mut().extend(self.2.clone());
        let client = self.0.clone();
        self.1
            .spawn(async move { client.send_bytes(request).await })
            .await?
    }
}
