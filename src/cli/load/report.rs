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
            let rounded = micros >> spare_bits << spare_bits;
            *self.latencies.entry(rounded).or_default() += 1;
            self.good_calls += 1;
        }
    }

    pub fn unanswered(&mut self, status: Status) {
        let code = code_name(status.code());
        let reason = reason(&status);
        let name = match &reason {
            Some(reason) => format!("{code}/{}", reason.escape_default()),
            None => code.to_string(),
        };
        let is_refusal = status.code() == Code::Unavailable && reason.is_some();
        let calls = if is_refusal {
            &mut self.refused
        } else {
            &mut self.failed
        };
        *calls.entry(name).or_default() += 1;
        self.last_status = Some(status);
    }

    /// The milliseconds that this share of the good calls kept within.
    fn percentile(&self, share: f64) -> Option<f64> {
        let rank = (self.good_calls as f64 * share).ceil() as u64;
        let mut seen = 0;
        for (&micros, calls) in &self.latencies {
            seen += calls;
            if seen >= rank {
                return Some(micros as f64 / 1000.0);
            }
        }
        None
    }

    fn latency(&self) -> Option<Latency> {
        Some(Latency {
            p50: self.percentile(0.5)?,
            p90: self.percentile(0.9)?,
            p99: self.percentile(0.99)?,
            p999: self.percentile(0.999)?,
            max: self.percentile(1.0)?,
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
        if self.wrong_grids > 0 {
            return Some(format!("{} answers were wrong", self.wrong_grids));
        }
        if self.good_grids > 0 {
            return None;
        }
        Some(match self.last_status.clone().map(CallError::Status) {
            Some(error) => format!("no call was answered; the last got {error}"),
            None => "no call was answered in time".into(),
        })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "good:     {} grids in {} calls, in {:.1} s",
            self.good_grids, self.good_calls, self.seconds
        )?;
        writeln!(
            out,
            "rate:     {} grids/s, {} calls/s",
            self.grids_per_second, self.calls_per_second
        )?;
        writeln!(out, "wrong:    {} grids", self.wrong_grids)?;
        writeln!(out, "refused:  {}", list(&self.refused))?;
        writeln!(out, "failed:   {}", list(&self.failed))?;
        if let Some(ms) = &self.latency_ms {
            writeln!(
                out,
                "latency:  p50 {}, p90 {}, p99 {}, p99.9 {}, max {} ms",
                ms.p50, ms.p90, ms.p99, ms.p999, ms.max
            )?;
        }
        Ok(())
    }
}

fn list(calls: &ByStatus) -> String {
    let total: u64 = calls.values().sum();
    let mut text = format!("{total} calls");
    for (status, count) in calls {
        text += &format!(", {count} {status}");
    }
    text
}
