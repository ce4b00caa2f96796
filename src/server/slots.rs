//! How many connections and calls may be open at once.

use std::{
    net::SocketAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use prometheus::IntCounterVec;
use tokio::time::sleep;

use super::connection::Connection;
use crate::{
    pool::{Activity, Slot, Slots},
    service::Method,
    wire::{Error, Result},
};

/// The health checks that are allowed besides one for each connection.
const SPARE_CHECKS: usize = 100;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

pub struct ConnectionSlots {
    pub all: Arc<Slots>,
    newest: Weak<Connection>,
}

impl ConnectionSlots {
    pub fn new(connections: usize, evictions: &IntCounterVec) -> Self {
        Self {
            all: Slots::new(connections, "max_connections", evictions),
            newest: Weak::new(),
        }
    }

    /// While the newest connection has yet to show whether it will use its slot, this waits to see.
    /// A refusal would leave such slots to whoever comes back most often.
    pub async fn admit(&mut self, peer: Option<SocketAddr>) -> Option<(Arc<Connection>, Slot)> {
        loop {
            let is_worth_waiting = self.newest.upgrade().is_some_and(|newest| newest.is_new());
            let connection = Connection::new(peer);
            if let Some(slot) = self.all.try_acquire(connection.clone()) {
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
    pub all: Arc<Slots>,
    /// Streams, and calls that are waiting for memory, need one of these as well. That keeps the
    /// last eighth of `all` for calls that are soon over.
    long_calls: Arc<Slots>,

    /// A busy server must still pass its health checks, so they have slots of their own.
    checks: Arc<Slots>,
    /// Watches never end by themselves.
    watches: Arc<Slots>,
}

impl CallSlots {
    pub fn new(calls: usize, connections: usize, evictions: &IntCounterVec) -> Self {
        Self {
            all: Slots::new(calls, "max_calls", evictions),
            long_calls: Slots::new(calls - calls / 8, "max_calls", evictions),

            checks: Slots::new(connections + SPARE_CHECKS, "health_checks", evictions),
            watches: Slots::new(2 * connections, "health_watches", evictions),
        }
    }

    /// A call is refused, never queued: clients retry only while no response header has been sent.
    pub fn admit(&self, method: &Method, call: &Arc<Activity>) -> Result<CallSlot> {
        if method.is_unknown() {
            return Err(Error::UnknownMethod);
        }
        let long = method
            .streams_requests
            .then(|| self.admit_long(call))
            .transpose()?;
        let slot = match method.name() {
            "grpc.health.v1.Health/Check" => take(&self.checks, call, "max_connections"),
            "grpc.health.v1.Health/Watch" => take(&self.watches, call, "max_connections"),
            _ => take(&self.all, call, "max_calls"),
        };
        Ok(CallSlot {
            _slot: slot?,
            _long: long,
        })
    }

    pub fn admit_long(&self, call: &Arc<Activity>) -> Result<Slot> {
        take(&self.long_calls, call, "max_calls")
    }
}

/// It is given back on drop.
pub struct CallSlot {
    _slot: Slot,
    _long: Option<Slot>,
}

/// `limit` is the setting from which the number of slots comes.
fn take(slots: &Arc<Slots>, call: &Arc<Activity>, limit: &'static str) -> Result<Slot> {
    slots
        .try_acquire(call.clone())
        .ok_or(Error::Overloaded { limit })
}
