//! How many connections and calls may be open at once.

use std::{
    net::SocketAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use prometheus::IntCounterVec;
use tokio::{sync::Semaphore, time::sleep};

use super::{connection::Connection, method::Method};
use crate::{
    pool::{Activity, Slot, Slots},
    wire::{Error, Result},
};

/// Calls that have ended may leave their last bytes queued outside `--max-calls`, but only this many.
const MAX_ENDED: usize = 64;

/// The health checks that are allowed besides one for each connection.
const SPARE_CHECKS: usize = 100;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

pub struct ConnectionSlots {
    pub slots: Arc<Slots>,
    newest: Weak<Connection>,
}

impl ConnectionSlots {
    pub fn new(connections: usize, evictions: &IntCounterVec) -> Self {
        Self {
            slots: Slots::new(connections, "max_connections", evictions),
            newest: Weak::new(),
        }
    }

    /// While the newest connection has yet to show whether it will use its slot, this waits to see.
    /// A refusal would leave such slots to whoever comes back most often.
    pub async fn admit(&mut self, peer: Option<SocketAddr>) -> Option<(Arc<Connection>, Slot)> {
        loop {
            let is_worth_waiting = self.newest.upgrade().is_some_and(|newest| newest.is_new());
            let connection = Connection::new(peer);
            if let Some(slot) = self.slots.try_acquire(connection.clone()) {
                self.newest = Arc::downgrade(&connection);
                return Some((connection, slot));
            }
            if !is_worth_waiting {
                return None;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}

pub struct CallSlots {
    pub calls: Arc<Slots>,
    /// Streams, and calls that are waiting for memory, need one of these as well. That keeps the
    /// last eighth of `calls` for calls that are soon over.
    pub long_calls: Arc<Slots>,
    pub ended: Semaphore,
    /// A busy server must still pass its health checks, so they have slots of their own.
    checks: Arc<Slots>,
    /// Watches never end by themselves.
    watches: Arc<Slots>,
}

impl CallSlots {
    pub fn new(calls: usize, connections: usize, evictions: &IntCounterVec) -> Self {
        Self {
            calls: Slots::new(calls, "max_calls", evictions),
            long_calls: Slots::new(calls - calls / 8, "max_calls", evictions),
            ended: Semaphore::new(MAX_ENDED),
            checks: Slots::new(connections + SPARE_CHECKS, "health_checks", evictions),
            watches: Slots::new(2 * connections, "health_watches", evictions),
        }
    }

    /// A call is refused, never queued: clients retry only while no response header has been sent.
    pub fn admit(&self, method: Method, call: &Arc<Activity>) -> Result<(Slot, Option<Slot>)> {
        // `limit` is the flag that sets the number of slots.
        let take = |slots: &Arc<Slots>, limit| {
            slots
                .try_acquire(call.clone())
                .ok_or(Error::Overloaded { limit })
        };
        match method {
            Method::Unknown => Err(Error::UnknownMethod),
            Method::HealthCheck => Ok((take(&self.checks, "max_connections")?, None)),
            Method::HealthWatch => Ok((take(&self.watches, "max_connections")?, None)),
            _ if method.streams_requests() => {
                let long = take(&self.long_calls, "max_calls")?;
                Ok((take(&self.calls, "max_calls")?, Some(long)))
            }
            _ => Ok((take(&self.calls, "max_calls")?, None)),
        }
    }
}
