//! How many connections and calls may be open at once.

use std::sync::Arc;

use prometheus::IntCounterVec;
use tokio::sync::Semaphore;

use super::method::Method;
use crate::{
    pool::{ClientProgress, Permit, Pool},
    wire::{Error, Result},
};

/// Calls that have ended may leave their last bytes queued outside `--max-calls`, but only this many.
const MAX_ENDED: usize = 64;

/// The health checks that are allowed besides one for each connection.
const SPARE_CHECKS: usize = 100;

pub struct Slots {
    pub connections: Arc<Pool>,
    pub calls: Arc<Pool>,
    pub ended: Semaphore,
    /// A busy server must still pass its health checks, so they have slots of their own.
    checks: Arc<Pool>,
    /// Watches never end by themselves.
    watches: Arc<Pool>,
}

impl Slots {
    pub fn new(calls: usize, connections: usize, evictions: &IntCounterVec) -> Self {
        Self {
            connections: Pool::new(connections, "max_connections", evictions),
            calls: Pool::new(calls, "max_calls", evictions),
            ended: Semaphore::new(MAX_ENDED),
            checks: Pool::new(connections + SPARE_CHECKS, "health_checks", evictions),
            watches: Pool::new(2 * connections, "health_watches", evictions),
        }
    }

    /// A call is refused, never queued: clients retry only while no response header has been sent.
    pub fn admit(&self, method: Method, call: &Arc<ClientProgress>) -> Result<Permit> {
        // The last of each pair is the flag that sets the number of slots.
        let (slots, limit) = match method {
            Method::Unknown => return Err(Error::UnknownMethod),
            Method::HealthCheck => (&self.checks, self.connections.cause),
            Method::HealthWatch => (&self.watches, self.connections.cause),
            _ => (&self.calls, self.calls.cause),
        };
        slots
            .try_acquire_slot(call)
            .ok_or(Error::Overloaded { limit })
    }
}
