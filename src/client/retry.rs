//! What a job carries from one attempt to the next.

use std::time::Duration;

use super::{CallError, CallResult, backoff::Backoff, message_size::MessageSize};

pub struct Retry {
    pub backoff: Backoff,
    pub message_size: MessageSize,
    /// How many other replicas there are, if this attempt has reached one.
    pub spares: Option<usize>,
    /// The most rows of the current grid that any attempt has sent.
    rows_uploaded: usize,
}

impl Retry {
    /// It gives up after `limit` without progress, or `overload_limit` if the server is overloaded.
    pub fn new(limit: Duration, overload_limit: Duration) -> Self {
        Self {
            backoff: Backoff::new(limit, overload_limit),
            message_size: MessageSize::full(),
            spares: None,
            rows_uploaded: 0,
        }
    }

    pub fn note_answer(&mut self) {
        self.backoff.note_progress();
        self.message_size.note_answer();
        self.rows_uploaded = 0;
    }

    /// An upload starts over on each attempt, so only getting further than before is progress.
    pub fn note_upload(&mut self, rows: usize) {
        if rows > self.rows_uploaded {
            self.backoff.note_progress();
            self.rows_uploaded = rows;
        }
    }

    /// Waits until the next attempt is due, or hands the error back if there is to be none.
    pub async fn wait(&mut self, error: CallError) -> CallResult<()> {
        let reached_a_server = self.spares.is_some();
        if reached_a_server && error.may_be_due_to_size() {
            self.message_size.note_break();
        }
        self.backoff.wait(error, self.spares.unwrap_or(0)).await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};
    use tonic::{Code, Status};
    use tonic_types::{ErrorDetails, StatusExt};

    use super::*;
    use crate::wire::{grpc, pb};

    const SECOND: Duration = Duration::from_secs(1);

    fn retry_for(limit: Duration) -> Retry {
        Retry::new(limit, limit)
    }

    fn broken() -> CallError {
        Status::unknown("connection reset").into()
    }

    fn overloaded(pushback: &str) -> CallError {
        let info = ErrorDetails::with_error_info("OVERLOADED", pb::ERROR_DOMAIN, []);
        let mut status = Status::with_error_details(Code::Unavailable, "busy", info);
        status
            .metadata_mut()
            .insert(grpc::PUSHBACK, pushback.parse().unwrap());
        status.into()
    }

    /// The wait after each failure, until it gives up.
    async fn delays(retry: &mut Retry, error: impl Fn() -> CallError) -> Vec<Duration> {
        let mut delays = Vec::new();
        let mut start = Instant::now();
        while retry.wait(error()).await.is_ok() {
            delays.push(start.elapsed());
            start = Instant::now();
        }
        delays
    }

    fn message_bytes(retry: &Retry) -> usize {
        retry.message_size.bytes(&pb::Limits {
            max_message_bytes: 1 << 24,
            ..Default::default()
        })
    }

    #[tokio::test(start_paused = true)]
    async fn delays_double_up_to_a_cap_and_end_at_the_limit() {
        let delays = delays(&mut retry_for(60 * SECOND), broken).await;
        assert_eq!(delays.iter().sum::<Duration>(), 60 * SECOND);
        let longest = [20, 40, 80, 160, 320, 640, 1280]
            .into_iter()
            .chain([2000; 60]);
        for (delay, longest) in delays[..delays.len() - 1].iter().zip(longest) {
            assert!(
                (longest / 2..=longest).contains(&delay.as_millis()),
                "{delays:?}"
            );
        }
        assert!(
            delays[7..20].iter().any(|delay| *delay != delays[7]),
            "no jitter in {delays:?}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn the_clock_starts_at_the_first_failure_after_progress() {
        let mut retry = retry_for(5 * SECOND);
        for _ in 0..2 {
            sleep(100 * SECOND).await;
            assert_eq!(
                delays(&mut retry, broken).await.iter().sum::<Duration>(),
                5 * SECOND
            );
            retry.note_answer();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silence_counts_against_the_limit() {
        let silence = || CallError::Silence(3 * SECOND);
        assert_eq!(delays(&mut retry_for(3 * SECOND), silence).await.len(), 0);
        let delays = delays(&mut retry_for(5 * SECOND), silence).await;
        assert_eq!(delays.iter().sum::<Duration>(), 2 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn with_no_time_at_all_a_call_is_still_tried_once_more() {
        assert_eq!(
            delays(&mut retry_for(Duration::ZERO), broken).await.len(),
            1
        );
        assert_eq!(
            delays(&mut retry_for(Duration::ZERO), || overloaded("1000")).await,
            [SECOND]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_pushback_is_waited_out_in_full_or_not_at_all() {
        for (pushback, waits) in [("3000", 3), ("11000", 0), ("-1", 0), ("soon", 0)] {
            let delays = delays(&mut retry_for(10 * SECOND), || overloaded(pushback)).await;
            assert_eq!(delays, vec![3 * SECOND; waits], "{pushback}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn what_a_retry_cannot_mend_is_handed_back_at_once() {
        let denied = || Status::permission_denied("no").into();
        assert_eq!(delays(&mut retry_for(60 * SECOND), denied).await.len(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn each_spare_replica_is_tried_at_once() {
        for error in [|| overloaded("-1"), || CallError::Silence(SECOND)] {
            let mut retry = retry_for(Duration::ZERO);
            retry.spares = Some(2);
            assert_eq!(delays(&mut retry, error).await, [Duration::ZERO; 2]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_upload_that_gets_further_is_progress() {
        let mut retry = retry_for(SECOND);
        for (rows, is_progress) in [(10, true), (10, false), (4, false), (11, true)] {
            retry.note_upload(rows);
            assert_eq!(
                !delays(&mut retry, broken).await.is_empty(),
                is_progress,
                "{rows}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn messages_shrink_from_the_second_break_and_are_restored_after_a_minute() {
        let mut retry = retry_for(60 * SECOND);
        retry.spares = Some(0);
        for kib in [1024, 256, 64, 16, 4, 1, 1] {
            retry.wait(broken()).await.unwrap();
            assert_eq!(message_bytes(&retry), kib << 10);
        }
        for kib in [1, 1, 1024] {
            retry.note_answer();
            assert_eq!(message_bytes(&retry), kib << 10);
            sleep(30 * SECOND).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_overloaded_server_gets_its_own_limit_even_if_a_connection_then_breaks() {
        let mut retry = Retry::new(3 * SECOND, 30 * SECOND);
        let refused = delays(&mut retry, || overloaded("1000")).await;
        assert_eq!(refused, [SECOND; 30]);

        retry.note_answer();
        let absent = delays(&mut retry, broken).await;
        assert_eq!(absent.iter().sum::<Duration>(), 3 * SECOND);

        retry.note_answer();
        retry.wait(overloaded("10000")).await.unwrap();
        let mixed = delays(&mut retry, broken).await;
        assert_eq!(mixed.iter().sum::<Duration>(), 20 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn no_outage_refusal_or_queue_is_blamed_on_the_message() {
        let mut retry = retry_for(5 * SECOND);
        delays(&mut retry, broken).await;
        retry.note_answer();
        retry.spares = Some(0);
        delays(&mut retry, || overloaded("100")).await;
        retry.note_answer();
        delays(&mut retry, || CallError::Queued(SECOND)).await;
        assert_eq!(message_bytes(&retry), 1 << 20);
        assert!(!retry.message_size.is_stuck());
    }
}
