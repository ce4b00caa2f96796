//! What a call works with.

use std::{ops::Deref, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Config,
    budget::{Budget, Class, Permit},
    metrics::Metrics,
    usage::Usage,
    workers::{Cancel, Workers},
};
use crate::{
    pool::{ClientProgress, WaitPolicy},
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
        let budget = Budget::new(config.memory_budget, &metrics.evictions);
        // `GetInfo` must not promise more than a prefix can declare, or the budget can hold.
        let largest = budget.largest(Class::Message).min(u32::MAX as usize) as u64;
        let max_message_bytes = config.limits.max_message_bytes.min(largest);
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
    pub progress: Arc<ClientProgress>,
    pub usage: Usage,
}

impl Context {
    pub fn new(shared: &Arc<Shared>, progress: Arc<ClientProgress>) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            progress,
            usage: Usage::default(),
        })
    }

    pub fn acquire(
        &self,
        class: Class,
        bytes: usize,
        policy: WaitPolicy,
    ) -> impl Future<Output = Result<Permit>> {
        self.budget.acquire(class, bytes, &self.progress, policy)
    }

    /// Runs a job that handles about `bytes` bytes, in place or on a worker thread.
    pub fn run<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        job: impl FnOnce(&Self, &Cancel) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let context = self.clone();
        self.workers.run(bytes, &self.progress, move |cancel| {
            let (start, outcome) = (Instant::now(), job(&context, cancel));
            context
                .usage
                .solve_nanos
                .add(start.elapsed().as_nanos() as usize);
            outcome
        })
    }

    pub fn solved(&self, grids: usize, cells: usize) {
        self.progress.record_solve(Instant::now());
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
