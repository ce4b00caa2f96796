//! What a call works with.

use std::{ops::Deref, sync::Arc, time::Duration};

use futures_util::future::poll_immediate;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Config,
    budget::{Budget, Class, Permit},
    metrics::Metrics,
    usage::Usage,
    workers::{Cancel, Workers},
};
use crate::{
    pool::{Activity, Slots},
    reason::Reason,
    wire::{Error, Limits, Result},
};

/// What all calls share.
pub struct Shared {
    pub limits: Limits,
    pub stall_timeout: Duration,
    pub budget: Budget,
    pub workers: Workers,
    pub metrics: Metrics,
    /// Once it is cancelled, calls answer what they have read and fail with `SHUTTING_DOWN`.
    pub stop_reading: CancellationToken,
    cites_flags: bool,
}

impl Shared {
    pub fn new(config: Config) -> Self {
        let metrics = Metrics::new().expect("the names are valid");
        let budget = Budget::new(
            config.memory_budget,
            config.limits.max_message_bytes,
            &metrics.evictions,
        );
        // `GetInfo` must not promise more than the budget can hold.
        let max_message_bytes = budget.max_message_bytes as u64;
        Self {
            limits: Limits {
                max_message_bytes,
                ..config.limits
            },
            stall_timeout: config.stall_timeout,
            budget,
            workers: Workers::new(config.threads),
            metrics,
            stop_reading: CancellationToken::new(),
            cites_flags: config.cites_flags,
        }
    }

    /// The error as this service's callers are told it.
    pub fn worded(&self, error: Error) -> Error {
        if self.cites_flags {
            error.with_flag()
        } else {
            error
        }
    }
}

/// The shared parts, as one call uses them. What it takes through here is held in its name.
pub struct Context {
    shared: Arc<Shared>,
    pub activity: Arc<Activity>,
    pub usage: Usage,
    /// The slots of which a unary call needs one while it waits for memory, if its host has any.
    long_calls: Option<Arc<Slots>>,
}

impl Context {
    pub fn new(
        shared: &Arc<Shared>,
        activity: Arc<Activity>,
        long_calls: Option<Arc<Slots>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            activity,
            usage: Usage::default(),
            long_calls,
        })
    }

    pub fn try_acquire(&self, class: Class, bytes: usize) -> Option<Permit> {
        self.budget.try_acquire(class, bytes, &self.activity)
    }

    /// Takes memory from the budget, and waits its turn if there is none.
    pub async fn acquire(&self, class: Class, bytes: usize) -> Result<Permit> {
        if let Some(permit) = self.try_acquire(class, bytes) {
            return Ok(permit);
        }
        let _slot = match &self.long_calls {
            Some(slots) => {
                let slot = slots.try_acquire(self.activity.clone());
                Some(slot.ok_or(Error::Overloaded { limit: "max_calls" })?)
            }
            None => None,
        };
        // Few calls come this far, so the others carry no room for the wait.
        let waiting = Box::pin(self.budget.wait_for(class, bytes, &self.activity));
        waiting.await.map(Permit::Owned)
    }

    /// Waits for the client to do something, but not past the stall timeout. The error says that it
    /// `what`, as in "sent nothing".
    pub async fn unless_stalled<F: Future + Unpin>(
        &self,
        what: &'static str,
        mut client: F,
    ) -> Result<F::Output> {
        // Most small calls never wait, and so need neither a timer nor room for one.
        if let Some(output) = poll_immediate(&mut client).await {
            return Ok(output);
        }
        let limit = self.stall_timeout;
        let waited = Box::pin(timeout(limit, client)).await;
        waited.map_err(|_| Error::Stalled { what, limit })
    }

    /// Runs a job that handles about `bytes` bytes, in place or on a worker thread.
    pub fn run<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        job: impl FnOnce(&Self, &Cancel) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let context = self.clone();
        self.workers.run(bytes, &self.activity, move |cancel| {
            let (start, outcome) = (Instant::now(), job(&context, cancel));
            context
                .usage
                .solve_nanos
                .add(start.elapsed().as_nanos() as usize);
            outcome
        })
    }

    pub fn solved(&self, grids: usize, cells: usize) {
        self.activity.record_solve();
        self.metrics.grids.inc_by(grids as u64);
        self.metrics.cells.inc_by(cells as u64);
        self.usage.grids.add(grids);
        self.usage.cells.add(cells);
    }

    pub fn item_failed(&self, reason: Reason) {
        self.metrics
            .item_errors
            .with_label_values(&[reason.as_str()])
            .inc();
        self.usage.failed_items.add(1);
    }
}

impl Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}
