//! The limits that callers share, and who gives way when one is full.
//!
//! 1. Work in progress is never ended to make room. `activity.rs` tells work from idleness.
//! 2. When a limit is full, whoever has been idle longest is evicted, in `claims.rs`.
//! 3. Otherwise the newcomer waits its turn for memory (`memory.rs`), or is refused a slot
//!    (`slots.rs`). Those who own the limits keep a part of each for small calls.

mod activity;
mod claims;
mod memory;
mod slots;
#[cfg(test)]
mod tests;

use std::{net::SocketAddr, sync::Arc};

use tokio::time::Instant;

pub use self::{
    activity::{Activity, IDLE_AFTER, Movement, Phase},
    memory::{Grant, Pool},
    slots::{Slot, Slots},
};

/// A call or a connection that holds part of a limit.
pub trait Holder: Send + Sync + 'static {
    /// Since when it has been idle, if that is long enough for it to be evicted.
    fn idle_since(&self, now: Instant) -> Option<Instant>;

    /// Tells it to end, because `limit` is full.
    fn evict(&self, limit: &'static str);

    /// Whether it is about to let go of all that it holds.
    fn is_ending(&self) -> bool;

    fn caller(&self) -> Caller;
}

/// Who is calling, as the log names them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The name in its certificate, or the one that a mesh proxy gives it.
    pub name: Option<Arc<str>>,
    /// A Unix socket's peer has no address.
    pub peer: Option<SocketAddr>,
    pub user_agent: Option<String>,
    /// Behind a proxy, this is the only trace of the caller's own address.
    pub forwarded_for: Option<String>,
}
