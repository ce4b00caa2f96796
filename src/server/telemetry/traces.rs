//! One span a call, which continues the caller's trace. The names follow OpenTelemetry's conventions.

use std::collections::HashMap;

use http::{HeaderMap, Request};
use opentelemetry::{
    Context, KeyValue, TraceId,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{SdkTracer, Span},
};
use tonic::Code;

use super::Outcome;
use crate::{
    service::{Call, Method},
    wire::grpc,
};

/// Twice what W3C asks to be carried. Spans wait in a queue, so a longer `tracestate` is dropped.
const MAX_TRACESTATE_BYTES: usize = 1024;

/// The trace that the caller's `traceparent` and `tracestate` name, or an empty context.
pub fn parent(headers: &HeaderMap) -> Context {
    let Some(Ok(parent)) = grpc::header(headers, "traceparent").map(|value| value.to_str()) else {
        return Context::new();
    };
    // The list may be spread over several headers, and may have spaces around its commas.
    let lists = headers
        .get_all("tracestate")
        .iter()
        .flat_map(|value| value.to_str());
    let members = lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|it| !it.is_empty());
    let state = Some(members.collect::<Vec<_>>().join(","));
    let state = state
        .filter(|it| it.len() <= MAX_TRACESTATE_BYTES)
        .unwrap_or_default();
    let fields = HashMap::from([
        ("traceparent".into(), parent.into()),
        ("tracestate".into(), state),
    ]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &fields)
}

pub fn trace_id(context: &Context) -> Option<TraceId> {
    context
        .has_active_span()
        .then(|| context.span().span_context().trace_id())
}

pub fn start<B>(
    tracer: &SdkTracer,
    method: &'static Method,
    request: &Request<B>,
    parent: &Context,
) -> Span {
    let mut attributes = vec![KeyValue::new("rpc.system.name", "grpc")];
    let (name, method) = if method.is_unknown() {
        let original = grpc::loggable(request.uri().path().trim_start_matches('/').as_bytes());
        attributes.push(KeyValue::new("rpc.method_original", original));
        ("grpc", "_OTHER")
    } else {
        (method.name(), method.name())
    };
    attributes.push(KeyValue::new("rpc.method", method));
    let span = tracer.span_builder(name).with_kind(SpanKind::Server);
    span.with_attributes(attributes)
        .start_with_context(tracer, parent)
}

pub(super) fn finish(mut span: Span, call: &Call, outcome: &Outcome) {
    let caller = &call.activity.caller;
    if let Some(peer) = caller.peer {
        span.set_attribute(KeyValue::new("network.peer.address", peer.ip().to_string()));
        span.set_attribute(KeyValue::new("network.peer.port", i64::from(peer.port())));
    }
    for (key, text) in [
        ("user_agent.original", caller.user_agent.as_deref()),
        ("dungeon.caller", caller.name.as_deref()),
        ("dungeon.reason", outcome.reason.as_deref()),
    ] {
        span.set_attributes(text.map(|text| KeyValue::new(key, text.to_owned())));
    }
    for (key, number) in [
        ("dungeon.request_bytes", call.usage.request_bytes.get()),
        ("dungeon.reply_bytes", call.usage.reply_bytes.get()),
        ("dungeon.grids", call.usage.grids.get()),
        ("dungeon.cells", call.usage.cells.get()),
        ("dungeon.failed_items", call.usage.failed_items.get()),
        ("dungeon.wait_us", call.time_waited().as_micros() as u64),
        ("dungeon.solve_us", call.time_solving().as_micros() as u64),
    ] {
        span.set_attribute(KeyValue::new(key, number as i64));
    }

    let code = outcome.code;
    span.set_attribute(KeyValue::new(
        "rpc.response.status_code",
        grpc::code_name(code),
    ));
    // A caller's own mistake is no error of the server's span.
    use Code::{DataLoss, DeadlineExceeded, Internal, Unavailable, Unimplemented, Unknown};
    if matches!(
        code,
        Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss
    ) {
        span.set_attribute(KeyValue::new("error.type", grpc::code_name(code)));
        span.set_status(Status::error(grpc::code_name(code)));
    }
    span.end();
}
