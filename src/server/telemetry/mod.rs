//! What each call leaves behind: its metrics, its exported span and its log line.

pub mod exporter;
pub mod log_queue;
pub mod logs;
pub mod metrics;
mod traces;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderMap, Request};
use opentelemetry::{KeyValue, trace::Span as _};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use tokio::time::Instant;
use tonic::{Code, Status};
use tonic_types::StatusExt;
use tracing::{Level, event, warn};

use self::{logs::Throttle, metrics::Metrics};
use super::{method::Method, transport::TransportError};
use crate::{pool::Caller, service::Context, wire::grpc};

pub struct Telemetry {
    pub metrics: Metrics,
    /// Present when traces are exported.
    tracer: Option<SdkTracer>,
    slow_call: Duration,
    /// These keep floods of bad calls and of bad connections out of the log.
    call_logs: Throttle,
    transport_logs: Throttle,
}

/// What is remembered of a call until it ends.
pub struct Record {
    pub method: Method,
    pub started: Instant,
    pub context: Arc<Context>,
    /// How long its task waited for its first turn.
    pub scheduling: Duration,
    request_id: Option<String>,
    trace_id: Option<opentelemetry::TraceId>,
    span: Option<Box<Span>>,
}

impl Telemetry {
    pub fn new(tracer: Option<SdkTracer>, slow_call: Duration) -> Self {
        let metrics = Metrics::new().expect("the names are valid");
        let [call_logs, transport_logs] = [20, 5].map(Throttle::per_second);
        Self {
            metrics,
            tracer,
            slow_call,
            call_logs,
            transport_logs,
        }
    }

    pub fn start<B>(&self, request: &Request<B>, context: Arc<Context>) -> Record {
        let (method, headers) = (Method::at(request.uri().path()), request.headers());
        self.metrics.call_started(method);
        let parent = traces::parent(headers);
        let span = self
            .tracer
            .as_ref()
            .map(|it| traces::start(it, method, request, &parent));
        let trace_id = match &span {
            Some(span) => Some(span.span_context().trace_id()),
            None => traces::trace_id(&parent),
        };
        Record {
            method,
            started: Instant::now(),
            context,
            scheduling: Duration::ZERO,
            request_id: grpc::request_id(headers),
            trace_id,
            span: span.map(Box::new),
        }
    }

    pub fn finish(&self, record: &mut Record, trailers: &HeaderMap, reply_bytes: u64) {
        let Record {
            method,
            ref context,
            ..
        } = *record;
        let Caller {
            name: caller,
            peer,
            user_agent,
            forwarded_for,
        } = &context.activity.caller;
        let (elapsed, usage) = (record.started.elapsed(), &context.usage);
        let succeeded = trailers
            .get(Status::GRPC_STATUS)
            .is_some_and(|code| code == "0");
        let failure = if succeeded {
            None
        } else {
            Status::from_header_map(trailers)
        };
        let code = failure.as_ref().map_or(Code::Ok, Status::code);
        let info = failure.as_ref().and_then(Status::get_details_error_info);
        let reason = info.as_ref().map(|info| &*info.reason);
        let sizes = [usage.received_bytes.get(), reply_bytes];
        self.metrics
            .call_finished(method, code, reason, elapsed, sizes);

        let [request_bytes, grids, cells, failed_items] = [
            &usage.request_bytes,
            &usage.grids,
            &usage.cells,
            &usage.failed_items,
        ]
        .map(|it| it.get());
        let wait_us = || (record.scheduling + context.activity.time_queued()).as_micros() as u64;
        let solve_us = usage.solve_nanos.get() / 1000;
        if let Some(mut span) = record.span.take() {
            let texts = [
                (
                    "network.peer.address",
                    peer.map(|peer| peer.ip().to_string()),
                ),
                ("user_agent.original", user_agent.clone()),
                ("dungeon.caller", caller.as_deref().map(str::to_owned)),
                ("dungeon.reason", reason.map(str::to_owned)),
            ];
            let numbers = [
                ("dungeon.request_bytes", request_bytes),
                ("dungeon.reply_bytes", reply_bytes),
                ("dungeon.grids", grids),
                ("dungeon.cells", cells),
                ("dungeon.failed_items", failed_items),
                ("dungeon.wait_us", wait_us()),
                ("dungeon.solve_us", solve_us),
            ];
            let port = peer.map(|peer| ("network.peer.port", peer.port().into()));
            span.set_attributes(
                texts
                    .into_iter()
                    .flat_map(|(key, it)| Some(KeyValue::new(key, it?))),
            );
            let numbers = numbers.into_iter().chain(port);
            span.set_attributes(numbers.map(|(key, it)| KeyValue::new(key, it as i64)));
            traces::finish(*span, code);
        }

        // Only our own errors have a reason. Others, such as reflection's, may quote the caller.
        let message = |status: &Status| match reason {
            Some(_) => status.message().to_owned(),
            None => grpc::loggable(status.message().as_bytes()),
        };
        macro_rules! log {
            ($level:expr) => {
                event!(
                    $level,
                    method = method.name(),
                    status = grpc::code_name(code),
                    reason,
                    error = failure.as_ref().map(message),
                    elapsed_us = elapsed.as_micros() as u64,
                    wait_us = wait_us(),
                    solve_us,
                    request_bytes,
                    reply_bytes,
                    grids,
                    cells,
                    failed_items,
                    peer = peer.map(display),
                    caller = caller.as_deref(),
                    forwarded_for,
                    user_agent,
                    trace_id = record.trace_id.map(display),
                    request_id = record.request_id,
                    "call finished"
                )
            };
        }
        // A stream may be open for long without being slow, so only the server's part counts.
        let is_open_ended = method == Method::SolveBatch || method.is_long_lived();
        let time = if is_open_ended {
            Duration::from_micros(wait_us() + solve_us)
        } else {
            elapsed
        };
        let is_slow = time > self.slow_call;
        if (!succeeded || failed_items > 0 || is_slow) && self.call_logs.admits() {
            log!(Level::INFO);
        } else {
            log!(Level::DEBUG);
        }
    }

    pub fn transport_error(&self, error: TransportError, peer: Option<SocketAddr>) {
        let cause = <&str>::from(error.cause);
        self.metrics
            .transport_errors
            .with_label_values(&[cause])
            .inc();
        if self.transport_logs.admits() {
            warn!(
                cause,
                error = error.detail,
                peer = peer.map(display),
                "transport error"
            );
        }
    }
}
