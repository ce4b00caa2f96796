//! How large one call was, for the host to report.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Usage {
    /// The lengths that the request's messages declared, so also of those that were refused.
    pub request_bytes: Count,
    /// The lengths of those that arrived whole.
    pub received_bytes: Count,
    pub compressed_messages: Count,
    pub reply_bytes: Count,
    pub grids: Count,
    pub cells: Count,
    pub failed_items: Count,
    /// How long the call waited for a turn on a thread of a crowded server.
    pub scheduling_nanos: Count,
    pub solve_nanos: Count,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
