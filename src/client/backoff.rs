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
    give_up_at: Option<Instant>,
    /// The failures since the last progress.
    pub failures: usize,
}

impl Backoff {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            give_up_at: None,
            failures: 0,
        }
    }

    pub fn note_progress(&mut self) {
        *self = Self::new(self.limit);
    }

    /// Waits until the next attempt is due, or hands the error back if there is to be none.
    /// `spares` is the number of other replicas that could be tried.
    pub async fn wait(&mut self, error: CallError, spares: usize) -> CallResult<()> {
        let (silence, pushback) = match &error {
            CallError::Silence(silence) => (*silence, None),
            CallError::Status(status) if error.is_transient() => (Duration::ZERO, pushback(status)),
            _ => return Err(error),
        };
        let now = Instant::now();
        let give_up_at = *self
            .give_up_at
            .get_or_insert(now + self.limit.saturating_sub(silence));
        let mut left = give_up_at.saturating_duration_since(now);
        // A call may have ended only because we kept it waiting, so it is always tried once more.
        if self.failures == 0 && silence.is_zero() {
            left = left.max(LONGEST_DELAY);
        }
        // Each replica gets a turn, however little time is left and whatever another one asked.
        if self.failures >= spares {
            let delay = pushback.unwrap_or_else(|| self.jittered_delay().min(left));
            if delay > left || left.is_zero() {
                return Err(error);
            }
            sleep(delay).await;
        }
        self.failures += 1;
        Ok(())
    }

    fn jittered_delay(&self) -> Duration {
        let longest = FIRST_DELAY * (1 << self.failures.min(16));
        longest
            .min(LONGEST_DELAY)
            .mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
