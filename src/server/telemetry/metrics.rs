//! Prometheus metrics for calls and connections. The `grpc_` names follow gRFC A66.

use std::{
    ptr,
    sync::{Arc, OnceLock},
};

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    Result,
};
use strum::VariantNames;
use tonic::Code;

use super::{Cause, Outcome};
use crate::{
    pool::Slots,
    reason::Reason,
    service::{self, Call, Method},
    solver,
    wire::grpc,
};

/// From a small unary call to an overnight batch.
const DURATION_BUCKETS: [f64; 18] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0,
    30.0, 120.0, 600.0, 3600.0,
];

/// The errors that turn away a well-formed call.
const REFUSALS: [Reason; 3] = [
    Reason::Overloaded,
    Reason::ShuttingDown,
    Reason::LimitExceeded,
];

pub struct Metrics {
    pub registry: Registry,
    pub transport_errors: IntCounterVec,
    refusals: IntCounterVec,
    ended: Ended<HistogramVec>,
    methods: Vec<MethodSeries>,
}

/// What is measured of each call that ends.
struct Ended<H> {
    duration: H,
    received: H,
    sent: H,
}

/// A method's usual series, which are kept since finding one costs more than using it.
struct MethodSeries {
    method: &'static Method,
    started: IntCounter,
    ended_ok: OnceLock<Ended<Histogram>>,
}

impl Metrics {
    pub fn new(methods: &'static [Method]) -> Result<Self> {
        let registry = Registry::new();
        // A series must exist at zero for its first increase to show in a rate.
        let counters = |name, help, label, values: &[&str]| {
            let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
            for value in values {
                counters.with_label_values(&[value]);
            }
            registry
                .register(Box::new(counters.clone()))
                .map(|()| counters)
        };
        let histogram = |name, help, buckets: &[f64]| {
            let options = HistogramOpts::new(format!("grpc_server_call_{name}"), help);
            let labels = ["grpc_method", "grpc_status"];
            let histogram = HistogramVec::new(options.buckets(buckets.into()), &labels)?;
            registry
                .register(Box::new(histogram.clone()))
                .map(|()| histogram)
        };

        let mut sizes = vec![0.0, 1024.0, 2048.0];
        sizes.extend(prometheus::exponential_buckets(4096.0, 4.0, 11)?);
        let ended = Ended {
            duration: histogram(
                "duration_seconds",
                "Time from headers to status.",
                &DURATION_BUCKETS,
            )?,
            received: histogram(
                "rcvd_total_compressed_message_size_bytes",
                "Bytes received.",
                &sizes,
            )?,
            sent: histogram(
                "sent_total_compressed_message_size_bytes",
                "Bytes sent.",
                &sizes,
            )?,
        };
        let started = counters(
            "grpc_server_call_started_total",
            "Calls begun.",
            "grpc_method",
            &[],
        )?;
        let series = |method: &'static Method| MethodSeries {
            method,
            started: started.with_label_values(&[method.name()]),
            ended_ok: OnceLock::new(),
        };
        let methods = methods
            .iter()
            .chain([Method::unknown()])
            .map(series)
            .collect();
        let reasons = REFUSALS.map(Reason::as_str);
        let refusals = counters(
            "dungeon_refusals_total",
            "Calls turned away.",
            "reason",
            &reasons,
        )?;
        let transport_errors = counters(
            "dungeon_transport_errors_total",
            "Failures outside any call.",
            "cause",
            Cause::VARIANTS,
        )?;

        let build = Opts::new(
            "dungeon_build_info",
            "Always 1; the labels say what is running.",
        )
        .const_label("version", env!("CARGO_PKG_VERSION"))
        .const_label("kernel", solver::kernel_name());
        let build = IntGauge::with_opts(build)?;
        build.set(1);
        registry.register(Box::new(build))?;
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;

        Ok(Self {
            registry,
            transport_errors,
            refusals,
            ended,
            methods,
        })
    }

    pub fn gauge(&self, name: &str, help: &str, read: impl Fn() -> usize + Send + Sync + 'static) {
        self.registry
            .register(service::gauge(name, help, read))
            .expect("the names are distinct");
    }

    /// Reports how many slots there are for `what`, and how many are in use.
    pub fn watch_slots(&self, what: &str, slots: Arc<Slots>) {
        let capacity = slots.capacity;
        let help = format!("The limit --max-{what}.");
        self.gauge(&format!("dungeon_max_{what}"), &help, move || capacity);
        let help = format!("Open {what} that count against --max-{what}.");
        self.gauge(&format!("dungeon_open_{what}"), &help, move || slots.used());
    }

    pub fn call_started(&self, method: &Method) {
        self.series_of(method).started.inc();
    }

    pub(super) fn call_finished(&self, call: &Call, outcome: &Outcome) {
        let find = || {
            let labels = [call.method.name(), &grpc::code_name(outcome.code)];
            Ended {
                duration: self.ended.duration.with_label_values(&labels),
                received: self.ended.received.with_label_values(&labels),
                sent: self.ended.sent.with_label_values(&labels),
            }
        };
        let ended = match outcome.code {
            Code::Ok => self.series_of(call.method).ended_ok.get_or_init(find),
            _ => &find(),
        };
        ended.duration.observe(outcome.elapsed.as_secs_f64());
        ended
            .received
            .observe(call.usage.received_bytes.get() as f64);
        ended.sent.observe(call.usage.reply_bytes.get() as f64);

        if let Some(reason) = &outcome.reason
            && REFUSALS.iter().any(|refusal| refusal.as_str() == reason)
        {
            self.refusals.with_label_values(&[reason]).inc();
        }
    }

    fn series_of(&self, method: &Method) -> &MethodSeries {
        let found = self
            .methods
            .iter()
            .find(|series| ptr::eq(series.method, method));
        found.expect("every method has its series")
    }
}
