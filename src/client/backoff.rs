//! When to try again, and when to give up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{CallError, CallResult, pushback};

const FIRST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// Retries with backoff until failures have gone on for too long. The clock starts at the first
/// failure after progress, so time spent on our own input and output never counts.
pub struct Backoff {
    limit: Duration,
    /// Takes the place of `limit` once the server has said that it is overloaded.
    overload_limit: Duration,
    outage: Option<Outage>,
}

/// The failures since the last progress.
struct Outage {
    began: Instant,
    retries: usize,
    was_overloaded: bool,
}

impl Backoff {
    pub fn new(limit: Duration, overload_limit: Duration) -> Self {
        Self {
            limit,
            overload_limit,
            outage: None,
        }
    }

    pub fn note_progress(&mut self) {
        self.outage = None;
    }

    /// The retries since the last progress.
    pub fn retries(&self) -> usize {
        self.outage.as_ref().map_or(0, |outage| outage.retries)
    }

    /// How long it may still go without progress.
    pub fn time_left(&self) -> Duration {
        let Some(outage) = &self.outage else {
            return self.limit;
        };
        let limit = if outage.was_overloaded {
            self.overload_limit
        } else {
            self.limit
        };
        limit.saturating_sub(outage.began.elapsed())
    }

    /// Waits until the next attempt is due, or hands the error back if there is to be none.
    /// `spares` is the number of other replicas that could be tried.
    pub async fn wait(&mut self, error: CallError, spares: usize) -> CallResult<()> {
        if !error.is_transient() {
            return Err(error);
        }
        let outage = self.outage.get_or_insert_with(|| Outage::new(&error));
        outage.was_overloaded |= error.is_overloaded();
        let retries = outage.retries;
        outage.retries += 1;

        // Each replica gets a turn, however little time is left and whatever another one asked.
        if retries < spares {
            return Ok(());
        }
        let mut time_left = self.time_left();
        // Unless the server fell silent, a call is always tried once more. It may have ended only
        // because we kept it waiting, or have been held by a proxy whose server is gone.
        if retries == 0 && !matches!(error, CallError::Silence(_)) {
            time_left = time_left.max(LONGEST_DELAY);
        }
        let asked_for = match &error {
            CallError::Status(status) => pushback(status),
            _ => None,
        };
        let delay = asked_for.unwrap_or_else(|| jittered_delay(retries).min(time_left));
        if time_left.is_zero() || delay > time_left {
            return Err(error);
        }
        sleep(delay).await;
        Ok(())
    }
}

impl Outage {
    fn new(first_error: &CallError) -> Self {
        let now = Instant::now();
        let began = match first_error {
            CallError::Silence(waited) | CallError::Queued(waited) => {
                now.checked_sub(*waited).unwrap_or(now)
            }
            _ => now,
        };
        Self {
            began,
            retries: 0,
            was_overloaded: false,
        }
    }
}

fn jittered_delay(retries: usize) -> Duration {
    let doubled = FIRST_DELAY * (1 << retries.min(16));
    let jitter = 0.5 + fastrand::f64() / 2.0;
    doubled.min(LONGEST_DELAY).mul_f64(jitter)
}
