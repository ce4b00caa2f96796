//! What became of the calls, and how long the good ones took.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    time::Duration,
};

use serde::Serialize;
use tonic::{Code, Status};

use crate::{client::CallError, proto::reason, wire::grpc::code_name};

/// Calls by status, with the service's reason if it gave one: `UNAVAILABLE/OVERLOADED`.
type ByStatus = BTreeMap<String, u64>;

#[derive(Default, Serialize)]
pub struct Report {
    seconds: f64,
    good_calls: u64,
    good_grids: u64,
    calls_per_second: f64,
    grids_per_second: f64,
    wrong_grids: u64,
    refused: ByStatus,
    failed: ByStatus,
    latency_ms: Option<Latency>,
    #[serde(skip)]
    last_status: Option<Status>,
    /// Good calls by their microseconds, cut to 8 significant bits so that the map stays small.
    #[serde(skip)]
    latencies: BTreeMap<u64, u64>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub fn answered(&mut self, grids: usize, wrong: usize, latency: Duration) {
        self.good_grids += (grids - wrong) as u64;
        self.wrong_grids += wrong as u64;
        if wrong == 0 {
            let micros = latency.as_micros() as u64;
            let spare_bits = (u64::BITS - micros.leading_zeros()).saturating_sub(8);
            *self
                .latencies
                .entry(micros >> spare_bits << spare_bits)
                .or_default() += 1;
            self.good_calls += 1;
        }
    }

    pub fn unanswered(&mut self, status: Status) {
        let code = code_name(status.code());
        let reason = reason(&status).map(|reason| format!("/{}", reason.escape_default()));
        let is_refusal = status.code() == Code::Unavailable && reason.is_some();
        let calls = if is_refusal {
            &mut self.refused
        } else {
            &mut self.failed
        };
        *calls
            .entry(format!("{code}{}", reason.unwrap_or_default()))
            .or_default() += 1;
        self.last_status = Some(status);
    }

    /// The milliseconds that this share of the good calls kept within.
    fn percentile(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((self.good_calls as f64 * share).ceil() as u64, 0);
        let (&micros, _) = self.latencies.iter().find(|&(_, calls)| {
            seen += calls;
            seen >= rank
        })?;
        Some(micros as f64 / 1000.0)
    }

    fn latency(&self) -> Option<Latency> {
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(|it| self.percentile(it));
        Some(Latency {
            p50: p50?,
            p90: p90?,
            p99: p99?,
            p999: p999?,
            max: max?,
        })
    }

    /// Works out the rates and the percentiles.
    pub fn finish(self, elapsed: Duration) -> Self {
        let rate = |count: u64| (count as f64 / elapsed.as_secs_f64() * 10.0).round() / 10.0;
        Self {
            seconds: elapsed.as_millis() as f64 / 1000.0,
            calls_per_second: rate(self.good_calls),
            grids_per_second: rate(self.good_grids),
            latency_ms: self.latency(),
            ..self
        }
    }

    /// Why the run counts as a failure, if it does.
    pub fn complaint(&self) -> Option<String> {
        match (
            self.wrong_grids,
            self.good_grids,
            self.last_status.clone().map(CallError::Status),
        ) {
            (1.., _, _) => Some(format!("{} answers were wrong", self.wrong_grids)),
            (0, 0, Some(error)) => Some(format!("no call was answered; the last got {error}")),
            (0, 0, None) => Some("no call was answered in time".into()),
            (0, 1.., _) => None,
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self {
            seconds,
            good_calls,
            good_grids,
            calls_per_second,
            grids_per_second,
            ..
        } = self;
        writeln!(
            out,
            "good:     {good_grids} grids in {good_calls} calls, in {seconds:.1} s"
        )?;
        writeln!(
            out,
            "rate:     {grids_per_second} grids/s, {calls_per_second} calls/s"
        )?;
        writeln!(out, "wrong:    {} grids", self.wrong_grids)?;
        writeln!(out, "refused:  {}", list(&self.refused))?;
        writeln!(out, "failed:   {}", list(&self.failed))?;
        if let Some(Latency {
            p50,
            p90,
            p99,
            p999,
            max,
        }) = self.latency_ms
        {
            writeln!(
                out,
                "latency:  p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max} ms"
            )?;
        }
        Ok(())
    }
}

fn list(calls: &ByStatus) -> String {
    let parts = calls
        .iter()
        .map(|(status, count)| format!(", {count} {status}"));
    format!(
        "{} calls{}",
        calls.values().sum::<u64>(),
        parts.collect::<String>()
    )
}
