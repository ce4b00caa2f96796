//! What each call leaves behind: its metrics, its exported span and its log line.

pub mod exporter;
pub mod log_queue;
pub mod logs;
pub mod metrics;
mod traces;
mod transport;

use std::{net::SocketAddr, time::Duration};

use http::{HeaderMap, Request};
use opentelemetry::{TraceId, trace::Span as _};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use tonic::{Code, Status};
use tonic_types::StatusExt;
use tracing::{Level, event, warn};

pub use self::transport::{Cause, TransportError};
use self::{logs::Throttle, metrics::Metrics};
use crate::{
    service::{Call, Method},
    wire::grpc,
};

pub struct Telemetry {
    pub metrics: Metrics,
    /// Present when traces are exported.
    tracer: Option<SdkTracer>,
    slow_call: Duration,
    /// These keep floods of bad calls and of bad connections out of the log.
    call_logs: Throttle,
    transport_logs: Throttle,
}

/// What is remembered of a call's headers until it ends.
pub struct Record {
    request_id: Option<String>,
    trace_id: Option<TraceId>,
    span: Option<Box<Span>>,
}

/// How a call ended.
struct Outcome {
    code: Code,
    reason: Option<String>,
    message: Option<String>,
    elapsed: Duration,
}

impl Outcome {
    fn of(call: &Call, trailers: &HeaderMap) -> Self {
        let mut outcome = Self {
            code: Code::Ok,
            reason: None,
            message: None,
            elapsed: call.started.elapsed(),
        };
        if !grpc::is_ok(trailers)
            && let Some(status) = Status::from_header_map(trailers)
        {
            outcome.code = status.code();
            outcome.reason = status.get_details_error_info().map(|info| info.reason);
            // Only our own errors have a reason. Others, such as reflection's, may quote the caller.
            outcome.message = Some(match outcome.reason {
                Some(_) => status.message().to_owned(),
                None => grpc::loggable(status.message().as_bytes()),
            });
        }
        outcome
    }
}

impl Telemetry {
    pub fn new(methods: &'static [Method], tracer: Option<SdkTracer>, slow_call: Duration) -> Self {
        Self {
            metrics: Metrics::new(methods).expect("the names are valid"),
            tracer,
            slow_call,
            call_logs: Throttle::per_second(20),
            transport_logs: Throttle::per_second(5),
        }
    }

    pub fn start<B>(&self, method: &'static Method, request: &Request<B>) -> Record {
        self.metrics.call_started(method);
        let parent = traces::parent(request.headers());
        let span = self
            .tracer
            .as_ref()
            .map(|tracer| Box::new(traces::start(tracer, method, request, &parent)));
        let trace_id = match &span {
            Some(span) => Some(span.span_context().trace_id()),
            None => traces::trace_id(&parent),
        };
        Record {
            request_id: grpc::request_id(request.headers()),
            trace_id,
            span,
        }
    }

    pub fn finish(&self, call: &Call, mut record: Record, trailers: &HeaderMap) {
        let outcome = Outcome::of(call, trailers);
        self.metrics.call_finished(call, &outcome);
        if let Some(span) = record.span.take() {
            traces::finish(*span, call, &outcome);
        }

        let usage = &call.usage;
        let caller = &call.activity.caller;
        // An event's level must be a constant.
        macro_rules! log {
            ($level:expr) => {
                event!(
                    $level,
                    method = call.method.name(),
                    status = grpc::code_name(outcome.code),
                    reason = outcome.reason,
                    error = outcome.message,
                    elapsed_us = outcome.elapsed.as_micros() as u64,
                    wait_us = call.time_waited().as_micros() as u64,
                    solve_us = call.time_solving().as_micros() as u64,
                    request_bytes = usage.request_bytes.get(),
                    reply_bytes = usage.reply_bytes.get(),
                    grids = usage.grids.get(),
                    cells = usage.cells.get(),
                    failed_items = usage.failed_items.get(),
                    peer = caller.peer.map(display),
                    caller = caller.name.as_deref(),
                    forwarded_for = caller.forwarded_for,
                    user_agent = caller.user_agent,
                    trace_id = record.trace_id.map(display),
                    request_id = record.request_id,
                    "call finished"
                )
            };
        }
        if self.is_notable(call, &outcome) && self.call_logs.admits() {
            log!(Level::INFO);
        } else {
            log!(Level::DEBUG);
        }
    }

    fn is_notable(&self, call: &Call, outcome: &Outcome) -> bool {
        // A stream may be open for long without being slow, so only the server's part counts.
        let time = if call.method.streams_replies {
            call.time_waited() + call.time_solving()
        } else {
            outcome.elapsed
        };
        outcome.code != Code::Ok || call.usage.failed_items.get() > 0 || time > self.slow_call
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
