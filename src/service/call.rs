//! One call, from its headers to its status. What it takes of the shared parts is held in its name.

use std::{
    ops::Deref,
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::poll_immediate};
use http::{HeaderMap, Response};
use tokio::time::{Instant, timeout};
use tonic::{Status, body::Body};

use super::{
    Method, Shared,
    budget::{Class, Permit},
    codec::Bypass,
    deadline::Deadline,
    usage::Usage,
    workers::Cancel,
};
use crate::{
    pool::{Activity, Slot},
    reason::Reason,
    wire::{Error, Result, grpc},
};

/// What `dungeon-server` does for a call. A call in any other host goes without.
pub trait Host: Send + Sync {
    /// When the call must end whatever its deadline, because its connection is too old.
    fn latest_end(&self) -> Option<Instant>;

    /// Whether more calls may be waiting for a thread than the host would admit.
    fn is_crowded(&self) -> bool;

    /// Lets a unary call wait for memory, for as long as it keeps the slot.
    fn admit_to_queue(&self, call: &Call) -> Result<Slot>;

    /// Records how the call ended, and frees its slot. It comes before the client is told.
    fn finish(&self, call: &Call, trailers: &HeaderMap);

    /// Says that the call has ended, and that hyper will not let go of its reply.
    fn note_stuck_reply(&self);
}

pub struct Call {
    shared: Arc<Shared>,
    pub method: &'static Method,
    pub started: Instant,
    pub activity: Arc<Activity>,
    pub usage: Usage,
    pub(super) bypass: Bypass,
    /// Why the request could not be read. tonic takes some such failures for a clean end.
    pub(super) request_failure: OnceLock<Error>,
    host: Option<Box<dyn Host>>,
    is_finished: AtomicBool,
}

impl Call {
    pub fn new(
        shared: &Arc<Shared>,
        method: &'static Method,
        started: Instant,
        activity: Arc<Activity>,
        host: Option<Box<dyn Host>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            method,
            started,
            activity,
            usage: Usage::default(),
            bypass: Bypass::default(),
            request_failure: OnceLock::new(),
            host,
            is_finished: AtomicBool::new(false),
        })
    }

    #[cfg(test)]
    pub fn for_test() -> Arc<Self> {
        let shared = Arc::new(Shared::new(super::Config::default()));
        Self::new(
            &shared,
            Method::unknown(),
            Instant::now(),
            Activity::anonymous(),
            None,
        )
    }

    pub(super) fn has_host(&self) -> bool {
        self.host.is_some()
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_crowded())
    }

    pub(super) fn latest_end(&self) -> Option<Instant> {
        self.host.as_ref()?.latest_end()
    }

    pub(super) fn note_stuck_reply(&self) {
        if let Some(host) = &self.host {
            host.note_stuck_reply();
        }
    }

    /// Runs part of the call, unless the deadline passes, the call is told to end, or it panics.
    pub(super) async fn supervise<T>(
        &self,
        deadline: &Deadline,
        part: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let part = AssertUnwindSafe(part).catch_unwind();
        tokio::select! {
            biased;
            outcome = deadline.enforce(part) => outcome?.unwrap_or(Err(Error::Panic)),
            error = self.activity.ended() => Err(error),
        }
    }

    /// Waits for the client, but not past the stall timeout. The error says that the client `what`,
    /// as in "sent nothing".
    pub(super) async fn unless_stalled<F: Future + Unpin>(
        &self,
        what: &'static str,
        mut client: F,
    ) -> Result<F::Output> {
        // A client that keeps up costs no timer.
        if let Some(output) = poll_immediate(&mut client).await {
            return Ok(output);
        }
        let limit = self.stall_timeout;
        let waited = Box::pin(timeout(limit, client)).await;
        waited.map_err(|_| Error::Stalled { what, limit })
    }

    pub(super) fn try_acquire(&self, class: Class, bytes: usize) -> Option<Permit> {
        self.budget.try_acquire(class, bytes, &self.activity)
    }

    /// Takes memory from the budget, and waits its turn if there is none.
    pub(super) async fn acquire(&self, class: Class, bytes: usize) -> Result<Permit> {
        if let Some(permit) = self.try_acquire(class, bytes) {
            return Ok(permit);
        }
        let _slot = match &self.host {
            Some(host) if !self.method.streams_requests => Some(host.admit_to_queue(self)?),
            _ => None,
        };
        // Few calls come this far, so the others carry no room for the wait.
        let waiting = Box::pin(self.budget.wait_for(class, bytes, &self.activity));
        waiting.await.map(Permit::Owned)
    }

    /// Runs a job that handles about `bytes` bytes, in place or on a worker thread.
    pub(super) fn run<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        job: impl FnOnce(&Self, &Cancel) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let call = self.clone();
        self.workers.run(bytes, &self.activity, move |cancel| {
            let start = Instant::now();
            let outcome = job(&call, cancel);
            call.usage
                .solve_nanos
                .add(start.elapsed().as_nanos() as usize);
            outcome
        })
    }

    pub(super) fn solved(&self, grids: usize, cells: usize) {
        // A unary call is over, or goes on to send its reply.
        if self.method.streams_requests {
            self.activity.record_solve();
        }
        self.metrics.grids.inc_by(grids as u64);
        self.metrics.cells.inc_by(cells as u64);
        self.usage.grids.add(grids);
        self.usage.cells.add(cells);
    }

    pub(super) fn item_failed(&self, reason: Reason) {
        self.metrics
            .item_errors
            .with_label_values(&[reason.as_str()])
            .inc();
        self.usage.failed_items.add(1);
    }

    pub(super) fn status(&self, error: &Error) -> Status {
        error.to_status(self.cites_flags)
    }

    /// How long the call has waited for memory or a thread.
    pub fn time_waited(&self) -> Duration {
        Duration::from_nanos(self.usage.scheduling_nanos.get()) + self.activity.time_queued()
    }

    /// The time spent on its messages, summed over all threads.
    pub fn time_solving(&self) -> Duration {
        Duration::from_nanos(self.usage.solve_nanos.get())
    }

    /// Ends the call with a status and no reply.
    pub fn refuse(&self, error: Error) -> Response<Body> {
        let trailers = grpc::trailers(self.status(&error));
        self.finish(&trailers);
        grpc::trailers_only(trailers)
    }

    pub(super) fn finish(&self, trailers: &HeaderMap) {
        self.is_finished.store(true, Relaxed);
        if let Some(host) = &self.host {
            host.finish(self, trailers);
        }
    }
}

impl Drop for Call {
    /// hyper drops a call whose client has cancelled it or gone away.
    fn drop(&mut self) {
        if self.has_host() && !*self.is_finished.get_mut() {
            self.finish(&grpc::trailers(self.status(&Error::Cancelled)));
        }
    }
}

impl Deref for Call {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}
