//! What all the calls of one service share.

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Config, budget::Budget, metrics::Metrics, workers::Workers};
use crate::wire::Limits;

/// How many calls may have ended with the last piece of their reply still unread.
const MAX_LEFTOVERS: usize = 64;

pub struct Shared {
    pub limits: Limits,
    pub stall_timeout: Duration,
    pub budget: Budget,
    pub workers: Workers,
    pub metrics: Metrics,
    /// Once it is cancelled, calls answer what they have read and fail with `SHUTTING_DOWN`.
    pub stop_reading: CancellationToken,
    /// A permit for each call that has ended while the host still holds some of its reply.
    pub leftovers: Semaphore,
    /// Whether errors name the flags of `dungeon-server`.
    pub cites_flags: bool,
}

impl Shared {
    pub fn new(config: Config) -> Self {
        let metrics = Metrics::new().expect("the names are valid");
        let mut limits = config.limits;
        let budget = Budget::new(
            config.memory_budget,
            limits.max_message_bytes,
            &metrics.evictions,
        );
        // `GetInfo` must not promise more than the budget can hold.
        limits.max_message_bytes = budget.max_message_bytes as u64;
        Self {
            limits,
            stall_timeout: config.stall_timeout,
            budget,
            workers: Workers::new(config.threads),
            metrics,
            stop_reading: CancellationToken::new(),
            leftovers: Semaphore::new(MAX_LEFTOVERS),
            cites_flags: config.cites_flags,
        }
    }
}
