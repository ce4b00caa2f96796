//! Exports spans over OTLP, as OpenTelemetry's standard variables say.
//!
//! The OpenTelemetry crates read most of the variables themselves. This file reads those that they
//! ignore, those that they would take at a harmful value, and those where they stray from the
//! specification, which counts an empty variable as unset and matches a choice in any case.

use std::{
    collections::HashMap, env, error::Error, ops::RangeInclusive, sync::Arc, time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_http::{HttpClient, HttpError, hyper::HyperClient};
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
    WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    trace::{
        BatchConfig, BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider,
    },
};
use percent_encoding::percent_decode;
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

/// The SDK's thread wakes after each delay even when it has no spans, so at zero it would spin.
const LEAST_DELAY: Duration = Duration::from_millis(10);

/// The SDK allocates its whole queue at the start, and with no room drops every span.
const QUEUE_SIZES: RangeInclusive<usize> = 1..=1 << 20;
const DEFAULT_QUEUE_SIZE: usize = 2048;
const DEFAULT_BATCH_SIZE: usize = 512;

/// Spans wait in a bounded queue for a thread of their own, and are dropped when it is full.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// A bad variable is only warned of, since the server is of use without its traces.
    pub fn from_environment() -> Option<Self> {
        if !is_wanted() {
            return None;
        }
        let exporter = match span_exporter() {
            Ok(exporter) => exporter,
            Err(error) => {
                warn!(%error, "not exporting traces");
                return None;
            }
        };
        let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batch_config());
        // The SDK reads the sampler too, and would warn of every spelling but its own.
        let provider = with_default(NoSubscriber::new(), SdkTracerProvider::builder)
            .with_sampler(sampler())
            .with_resource(resource())
            .with_span_processor(processor.build());
        Some(Self(provider.build()))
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

fn is_wanted() -> bool {
    let lowercase = |name| variable(name).unwrap_or_default().to_ascii_lowercase();
    if lowercase("OTEL_SDK_DISABLED") == "true" {
        return false;
    }
    let mut is_wanted = otlp("ENDPOINT", Some).is_some();
    for name in lowercase("OTEL_TRACES_EXPORTER").split(',') {
        match name.trim() {
            "otlp" => return true,
            "none" => is_wanted = false,
            "" => {}
            unknown => warn!(
                unknown,
                "ignoring a name in OTEL_TRACES_EXPORTER; expected otlp or none"
            ),
        }
    }
    is_wanted
}

fn sampler() -> Sampler {
    let by_parent = |root| Sampler::ParentBased(Box::new(root));
    let by_ratio = || {
        let ratio = parsed("OTEL_TRACES_SAMPLER_ARG", |ratio| ratio.parse().ok());
        Sampler::TraceIdRatioBased(ratio.unwrap_or(1.0))
    };
    let named = parsed("OTEL_TRACES_SAMPLER", |name| {
        match &*name.to_ascii_lowercase() {
            "always_on" => Some(Sampler::AlwaysOn),
            "always_off" => Some(Sampler::AlwaysOff),
            "traceidratio" => Some(by_ratio()),
            "parentbased_always_on" => Some(by_parent(Sampler::AlwaysOn)),
            "parentbased_always_off" => Some(by_parent(Sampler::AlwaysOff)),
            "parentbased_traceidratio" => Some(by_parent(by_ratio())),
            _ => None,
        }
    });
    named.unwrap_or_else(|| by_parent(Sampler::AlwaysOn))
}

fn resource() -> Resource {
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let mut resource = Resource::builder().with_attribute(version);
    let name = Resource::builder().build().get(&"service.name".into());
    if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name("dungeon-server");
    }
    resource.build()
}

fn batch_config() -> BatchConfig {
    let size = |text: String| text.parse().ok().filter(|size| QUEUE_SIZES.contains(size));
    let queue_size = parsed("OTEL_BSP_MAX_QUEUE_SIZE", size);
    let batch_size = parsed("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", size);
    let mut config = BatchConfigBuilder::default()
        .with_max_queue_size(queue_size.unwrap_or(DEFAULT_QUEUE_SIZE))
        .with_max_export_batch_size(batch_size.unwrap_or(DEFAULT_BATCH_SIZE));
    if let Some(delay) = parsed("OTEL_BSP_SCHEDULE_DELAY", milliseconds) {
        config = config.with_scheduled_delay(delay.max(LEAST_DELAY));
    }
    config.build()
}

fn span_exporter() -> Result<SpanExporter, Box<dyn Error>> {
    let roots = crypto::roots("the certificate", otlp("CERTIFICATE", Some));
    let roots = roots.unwrap_or_else(|error| {
        warn!(error, "trusting no collector over TLS");
        RootCertStore::empty()
    });
    let timeout = match otlp("TIMEOUT", milliseconds) {
        None => OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT,
        // The specification means no limit, where the SDK would allow no time.
        Some(Duration::ZERO) => YEAR,
        Some(timeout) => timeout.min(YEAR),
    };
    // The SDK can choose the protocol only if it is given no TLS settings.
    let protocol = otlp("PROTOCOL", |name| match &*name.to_ascii_lowercase() {
        "grpc" => Some(Protocol::Grpc),
        "http/protobuf" => Some(Protocol::HttpBinary),
        _ => None,
    });
    match protocol {
        Some(Protocol::Grpc) => over_grpc(roots, timeout),
        _ => over_http(roots, timeout),
    }
}

fn over_grpc(roots: RootCertStore, timeout: Duration) -> Result<SpanExporter, Box<dyn Error>> {
    let mut metadata: HeaderMap = (&hidden_headers()).try_into()?;
    for value in metadata.values_mut() {
        let decoded: Vec<u8> = percent_decode(value.as_bytes()).collect();
        *value = decoded.try_into()?;
    }
    let mut exporter = SpanExporter::builder()
        .with_tonic()
        .with_metadata(MetadataMap::from_headers(metadata))
        .with_protocol(Protocol::Grpc)
        .with_timeout(timeout)
        .with_tls_config(ClientTlsConfig::new().trust_anchors(roots.roots));
    // The SDK would let an empty form for traces hide the general one.
    if otlp("INSECURE", Some).is_some_and(|it| it.eq_ignore_ascii_case("true"))
        && let Some(endpoint) = endpoint_without_scheme()
    {
        exporter = exporter.with_endpoint(format!("http://{endpoint}"));
    }
    Ok(exporter.build()?)
}

fn over_http(roots: RootCertStore, timeout: Duration) -> Result<SpanExporter, Box<dyn Error>> {
    if endpoint_without_scheme().is_some() {
        let error = "OTEL_EXPORTER_OTLP_ENDPOINT, or its form for traces, has no scheme; start it \
                     with http:// or https://";
        return Err(error.into());
    }
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(crypto::client_trusting(roots).with_no_client_auth())
        .https_or_http()
        .enable_http1()
        .build();
    let client = OnRuntime {
        client: Arc::new(HyperClient::new(connector, timeout, None)),
        runtime: Handle::current(),
    };
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_timeout(timeout)
        .with_headers(hidden_headers())
        .with_http_client(client);
    Ok(exporter.build()?)
}

fn endpoint_without_scheme() -> Option<String> {
    otlp("ENDPOINT", Some).filter(|endpoint| !endpoint.contains("://"))
}

/// The general headers, if the SDK would miss them because those for traces are empty. Their values
/// are still percent-encoded.
fn hidden_headers() -> HashMap<String, String> {
    if !env::var("OTEL_EXPORTER_OTLP_TRACES_HEADERS").is_ok_and(|own| own.is_empty()) {
        return HashMap::new();
    }
    let general = variable("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
    general
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.trim().into(), value.trim().into()))
        .collect()
}

/// The SDK exports from a plain thread, and hyper needs the runtime.
#[derive(Debug)]
struct OnRuntime {
    client: Arc<HyperClient<HttpsConnector<HttpConnector>>>,
    runtime: Handle,
}

#[tonic::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let sending = async move { client.send_bytes(request).await };
        self.runtime.spawn(sending).await?
    }
}

/// The specification counts an empty variable as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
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

fn milliseconds(text: String) -> Option<Duration> {
    text.parse().ok().map(Duration::from_millis)
}
