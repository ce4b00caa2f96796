//! When a call must end, its reply stream included.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use futures_util::FutureExt;
use http::HeaderMap;
use tokio::time::{Instant, sleep_until};

use crate::wire::{Error, Result, grpc};

const TIMEOUT: &str = "grpc-timeout";

/// tonic has a timer of its own for the same header, whose error has no reason. Ours rings first.
const HEAD_START: Duration = Duration::from_millis(1);

/// The time, and the error that the call then ends with.
pub struct Deadline(Option<(Instant, Error)>);

impl Deadline {
    /// The earlier of the call's `grpc-timeout` and the time when its connection ends all calls.
    pub fn of(headers: &HeaderMap, start: Instant, calls_end: Option<Instant>) -> Result<Self> {
        let too_old = calls_end.map(|end| (end, Error::ConnectionTooOld));
        let Some(header) = grpc::header(headers, TIMEOUT) else {
            return Ok(Self(too_old));
        };
        let allowed = header
            .to_str()
            .ok()
            .and_then(parse)
            .ok_or(Error::Malformed {
                place: TIMEOUT,
                cause: "expected digits and one of the units H, M, S, m, u and n",
            })?;
        let deadline = start + allowed;
        if calls_end.is_some_and(|end| end < deadline) {
            return Ok(Self(too_old));
        }
        Ok(Self(Some((deadline, Error::DeadlineExceeded(allowed)))))
    }

    /// Stops polling `work` when the time runs out.
    pub async fn enforce<F: Future + Unpin>(&self, mut work: F) -> Result<F::Output> {
        let Some((end, expired)) = &self.0 else {
            return Ok(work.await);
        };
        let mut timer = pin!(sleep_until(*end - HEAD_START));
        poll_fn(|context| {
            if Instant::now() < *end {
                if let Poll::Ready(output) = work.poll_unpin(context) {
                    return Poll::Ready(Ok(output));
                }
                if timer.poll_unpin(context).is_pending() {
                    return Poll::Pending;
                }
            }
            Poll::Ready(Err(expired.clone()))
        })
        .await
    }
}

/// The spec allows eight digits. Some clients send nine.
fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// How a call of ten seconds ends, and after how many, if it first waits `queued` for a thread.
    async fn outcome(header: Option<&'static str>, queued: Duration) -> (Result<(), Error>, u64) {
        let headers = header
            .iter()
            .map(|value| (TIMEOUT.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let started = Instant::now();
        let deadline = Deadline::of(&headers, started, None).unwrap();
        advance(queued).await;
        let outcome = deadline.enforce(pin!(sleep(10 * SECOND))).await;
        (outcome, (started.elapsed() + HEAD_START).as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_ends_at_its_deadline_which_counts_from_its_arrival() {
        let late = |seconds| Err(Error::DeadlineExceeded(seconds * SECOND));
        assert_eq!(outcome(None, SECOND).await, (Ok(()), 11));
        assert_eq!(outcome(Some("1M"), SECOND).await, (Ok(()), 11));
        assert_eq!(outcome(Some("99999999H"), SECOND).await, (Ok(()), 11));
        assert_eq!(outcome(Some("3000m"), SECOND).await, (late(3), 3));
        assert_eq!(outcome(Some("2S"), 5 * SECOND).await, (late(2), 5));
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_is_already_late_is_not_started() {
        let late = Deadline(Some((Instant::now(), Error::ConnectionTooOld)));
        assert_eq!(
            late.enforce(std::future::ready(())).await,
            Err(Error::ConnectionTooOld)
        );
    }
}
