//! The steps of a clean stop, and the signals by which calls and connections follow them.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::parse;

/// The end of the time limit is kept for answering what has been accepted: this, or a quarter.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Shutdown")]
pub struct Drain {
    /// After a signal, how long to keep serving while reporting NOT_SERVING
    #[arg(long, value_name = "TIME", default_value = "0s")]
    #[arg(value_parser = parse::duration)]
    drain_delay: Duration,

    /// After the delay, the most time that open calls get to finish
    #[arg(long, value_name = "TIME", default_value = "25s")]
    #[arg(value_parser = parse::duration)]
    drain_timeout: Duration,
}

pub struct Shutdown {
    times: Drain,
    /// Step 1: the server reports `NOT_SERVING`, and still serves.
    pub not_serving: CancellationToken,
    /// Step 2: the port is closed, and the last handshakes get a moment to finish.
    pub port_closed: CancellationToken,
    /// Step 3 follows when they have: connections get a GOAWAY, and calls that would never end by
    /// themselves are ended.
    pub goaway: CancellationToken,
    /// Step 4: calls take no more input.
    stop_reading: CancellationToken,
    /// The connections that a stop waits for.
    pub connections: TaskTracker,
}

impl Shutdown {
    pub fn new(times: Drain, stop_reading: CancellationToken) -> Self {
        Self {
            times,
            not_serving: CancellationToken::new(),
            port_closed: CancellationToken::new(),
            goaway: CancellationToken::new(),
            stop_reading,
            connections: TaskTracker::new(),
        }
    }

    /// Waits for step 1, then gives load balancers time to look elsewhere.
    pub async fn announce(&self) {
        self.not_serving.cancelled().await;
        info!(delay = ?self.times.drain_delay, "draining");
        sleep(self.times.drain_delay).await;
    }

    /// Waits for open calls, but not past the time limit.
    pub async fn finish(&self) {
        self.port_closed.cancel();
        self.connections.close();
        let limit = self.times.drain_timeout;
        let last_answers = LAST_ANSWERS.min(limit / 4);
        if timeout(limit - last_answers, self.connections.wait())
            .await
            .is_err()
        {
            self.stop_reading.cancel();
            info!("taking no more input on the calls that are still open");
            if timeout(last_answers, self.connections.wait())
                .await
                .is_err()
            {
                warn!("cutting the connections that are still open (--drain-timeout)");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    /// The seconds at which each step begins, and at which the stop ends, beside one open call.
    async fn steps(delay: u64, limit: u64, call_lasts: u64) -> [Option<u64>; 4] {
        let [drain_delay, drain_timeout, call_lasts] =
            [delay, limit, call_lasts].map(Duration::from_secs);
        let shutdown = Shutdown::new(
            Drain {
                drain_delay,
                drain_timeout,
            },
            Default::default(),
        );
        let start = Instant::now();
        let [not_serving, port_closed, stop_reading] = [
            &shutdown.not_serving,
            &shutdown.port_closed,
            &shutdown.stop_reading,
        ]
        .map(|step| {
            let step = step.clone().cancelled_owned();
            tokio::spawn(async move {
                let begun = timeout(Duration::from_secs(9999), step).await;
                begun.ok().map(|()| start.elapsed().as_secs())
            })
        });
        shutdown.connections.spawn(sleep(call_lasts));
        sleep(Duration::from_secs(1)).await;
        shutdown.not_serving.cancel();
        shutdown.announce().await;
        shutdown.finish().await;
        let end = Some(start.elapsed().as_secs());
        [
            not_serving.await.unwrap(),
            port_closed.await.unwrap(),
            stop_reading.await.unwrap(),
            end,
        ]
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_ends_as_soon_as_its_calls_do_but_not_before_the_delay() {
        assert_eq!(steps(5, 25, 10).await, [Some(1), Some(6), None, Some(10)]);
        assert_eq!(steps(5, 25, 2).await, [Some(1), Some(6), None, Some(6)]);
    }

    #[tokio::test(start_paused = true)]
    async fn input_stops_two_seconds_or_a_quarter_before_the_limit() {
        assert_eq!(
            steps(5, 25, 30).await,
            [Some(1), Some(6), Some(29), Some(30)]
        );
        assert_eq!(
            steps(5, 25, 999).await,
            [Some(1), Some(6), Some(29), Some(31)]
        );
        assert_eq!(steps(0, 4, 999).await, [Some(1), Some(1), Some(4), Some(5)]);
    }
}
