//! Where solving runs: small work in place, large work on threads that serve no sockets.

use std::{
    num::NonZeroUsize,
    sync::{Arc, Weak},
};

use tokio::{
    sync::Semaphore,
    task::{coop::consume_budget, spawn_blocking},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;

use crate::{
    pool::{Activity, Phase},
    wire::{Error, Result},
};

/// Up to this many bytes, handing work to another thread costs a good part of doing it.
const IN_PLACE_BYTES: usize = 256 << 10;

/// With one thread, handing work over gains no core. It only keeps long jobs out of the way.
const IN_PLACE_BYTES_ALONE: usize = 1 << 20;

/// tokio makes a task give way after this many ticks. Work in place spends them, so a busy stream
/// lets the thread's other calls run.
const TICKS_PER_TURN: usize = 128;
const BYTES_PER_TICK: usize = 1 << 10;

pub struct Workers {
    pub threads: usize,
    /// One permit a thread, so that waiting work can still be dropped.
    idle: Arc<Semaphore>,
}

impl Workers {
    pub fn new(threads: NonZeroUsize) -> Self {
        let threads = threads.get().min(Semaphore::MAX_PERMITS);
        Self {
            threads,
            idle: Arc::new(Semaphore::new(threads)),
        }
    }

    /// Runs a job that handles about `bytes` bytes. Dropping the future tells the job to stop.
    pub async fn run<T: Send + 'static>(
        &self,
        bytes: usize,
        call: &Arc<Activity>,
        job: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_place_bytes = if self.threads == 1 {
            IN_PLACE_BYTES_ALONE
        } else {
            IN_PLACE_BYTES
        };
        if bytes <= in_place_bytes {
            for _ in 0..(bytes / BYTES_PER_TICK).min(TICKS_PER_TURN) {
                consume_budget().await;
            }
            return job(&Cancel::default());
        }
        let idle = self.idle.clone();
        let span = Span::current();
        let waiting = Arc::new(());
        let cancel = Cancel(Some(Arc::downgrade(&waiting)));
        let queued = call.enter(Phase::Queued);
        let call = call.clone();
        // It waits in a task of its own. A stream whose client does not read is not polled, and
        // would keep the permit that it was handed.
        let running = AbortOnDropHandle::new(tokio::spawn(async move {
            let permit = idle.acquire_owned().await;
            let solving = spawn_blocking(move || {
                let _held = (permit, call.enter(Phase::Solving));
                drop(queued);
                span.in_scope(|| job(&cancel))
            });
            solving.await
        }));
        running.await.flatten().unwrap_or(Err(Error::Panic))
    }
}

/// Tells a job that no one waits for it any more.
#[derive(Default)]
pub struct Cancel(Option<Weak<()>>);

impl Cancel {
    /// How many cells a job solves between checks.
    pub const CELLS: usize = 1 << 20;

    pub fn check(&self) -> Result<()> {
        let is_abandoned = self
            .0
            .as_ref()
            .is_some_and(|waiting| waiting.strong_count() == 0);
        if is_abandoned {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use futures_util::FutureExt;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn dropping_a_call_stops_its_running_job_and_never_starts_its_queued_one() {
        let workers = Workers::new(NonZeroUsize::MIN);
        let call = Activity::anonymous();
        let (report, reports) = mpsc::channel();
        let job = |name: &'static str| {
            let report = report.clone();
            Box::pin(workers.run(usize::MAX, &call, move |cancel| {
                while cancel.check().is_ok() {
                    std::thread::yield_now();
                }
                report.send(name).unwrap();
                Ok(())
            }))
        };
        let mut running = job("running");
        let mut queued = job("queued");
        assert!((&mut running).now_or_never().is_none() && (&mut queued).now_or_never().is_none());
        tokio::task::yield_now().await;

        drop((queued, running, report));
        assert_eq!(workers.run(usize::MAX, &call, |_| Ok(7)).await, Ok(7));
        assert_eq!(reports.iter().collect::<Vec<_>>(), ["running"]);
    }

    #[tokio::test]
    async fn a_panic_on_a_thread_fails_its_job_alone() {
        let workers = Workers::new(NonZeroUsize::MIN);
        let call = Activity::anonymous();
        assert_eq!(
            workers
                .run::<()>(usize::MAX, &call, |_| panic!("a fault"))
                .await,
            Err(Error::Panic)
        );
        assert_eq!(workers.run(usize::MAX, &call, |_| Ok(7)).await, Ok(7));
    }

    #[tokio::test]
    async fn jobs_that_are_no_longer_polled_hold_up_no_other() {
        let workers = Workers::new(NonZeroUsize::MIN);
        let call = Activity::anonymous();
        let (release, released) = mpsc::channel::<()>();
        let mut first = Box::pin(workers.run(usize::MAX, &call, move |_| Ok(released.recv())));
        let mut second = Box::pin(workers.run(usize::MAX, &call, |_| Ok(())));
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());

        drop(release);
        let third = timeout(
            Duration::from_secs(60),
            workers.run(usize::MAX, &call, |_| Ok(7)),
        );
        assert_eq!(third.await, Ok(Ok(7)));
    }
}
