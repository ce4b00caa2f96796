//! Prometheus metrics for calls and connections. The `grpc_` names follow gRFC A66.

use std::{array, sync::OnceLock, time::Duration};

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    Result,
};
use strum::{VariantArray, VariantNames};
use tonic::Code;

use crate::{
    reason::Reason,
    server::{method::Method, transport::Cause},
    service, solver,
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

const METHODS: usize = Method::VARIANTS.len();

pub struct Metrics {
    pub registry: Registry,
    pub transport_errors: IntCounterVec,
    refusals: IntCounterVec,
    started: [IntCounter; METHODS],
    /// A call's duration, and the sizes of what it received and sent.
    ended: [HistogramVec; 3],
    /// Their series for each method's `OK`, kept since finding one costs more than using it.
    ended_ok: [OnceLock<[Histogram; 3]>; METHODS],
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        // A series must exist at zero for its first increase to show in a rate.
        let counters = |name, help, label, values: &[&str]| {
            let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
            values
                .iter()
                .for_each(|value| drop(counters.with_label_values(&[value])));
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
        let ended = [
            histogram(
                "duration_seconds",
                "Time from headers to status.",
                &DURATION_BUCKETS,
            )?,
            histogram(
                "rcvd_total_compressed_message_size_bytes",
                "Bytes received.",
                &sizes,
            )?,
            histogram(
                "sent_total_compressed_message_size_bytes",
                "Bytes sent.",
                &sizes,
            )?,
        ];
        let (name, methods) = ("grpc_server_call_started_total", Method::VARIANTS);
        let started = counters(name, "Calls begun.", "grpc_method", &[])?;
        let started = array::from_fn(|at| started.with_label_values(&[methods[at].name()]));
        let reasons = REFUSALS.map(Reason::as_str);
        let refusals = counters(
            "dungeon_refusals_total",
            "Calls turned away.",
            "reason",
            &reasons,
        )?;
        let help = "Failures outside any call.";
        let transport_errors = counters(
            "dungeon_transport_errors_total",
            help,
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

        let ended_ok = Default::default();
        Ok(Self {
            registry,
            transport_errors,
            refusals,
            started,
            ended,
            ended_ok,
        })
    }

    pub fn gauge(&self, name: &str, help: &str, read: impl Fn() -> usize + Send + Sync + 'static) {
        self.registry
            .register(service::gauge(name, help, read))
            .expect("the names are distinct");
    }

    pub fn call_started(&self, method: Method) {
        self.started[method as usize].inc();
    }

    pub fn call_finished(
        &self,
        method: Method,
        code: Code,
        reason: Option<&str>,
        time: Duration,
        [received, sent]: [u64; 2],
    ) {
        let find = || {
            let labels = [method.name(), &grpc::code_name(code)];
            self.ended
                .each_ref()
                .map(|histogram| histogram.with_label_values(&labels))
        };
        let series = match code {
            Code::Ok => self.ended_ok[method as usize].get_or_init(find),
            _ => &find(),
        };
        for (series, value) in series
            .iter()
            .zip([time.as_secs_f64(), received as f64, sent as f64])
        {
            series.observe(value);
        }
        if let Some(refusal) = REFUSALS
            .iter()
            .find(|refusal| Some(refusal.as_str()) == reason)
        {
            self.refusals.with_label_values(&[refusal.as_str()]).inc();
        }
    }
}
