//! A limit on how many calls or connections are open.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntCounterVec;

use super::{
    Holder,
    claims::{Claim, Claims},
};

pub struct Slots {
    pub capacity: usize,
    claims: Mutex<Claims>,
}

impl Slots {
    pub fn new(capacity: usize, limit: &'static str, evictions: &IntCounterVec) -> Arc<Self> {
        let claims = Mutex::new(Claims::new(capacity, limit, evictions));
        Arc::new(Self { capacity, claims })
    }

    pub fn used(&self) -> usize {
        self.claims.lock().all.len().min(self.capacity)
    }

    /// Takes a free slot, or that of the holder that has been idle longest. It does not wait for
    /// that one to let go.
    pub fn try_acquire(self: &Arc<Self>, holder: Arc<impl Holder>) -> Option<Slot> {
        let mut claims = self.claims.lock();
        if claims.all.len() >= self.capacity && !claims.make_room(1) {
            claims.report_holders();
            return None;
        }
        let key = claims.all.insert(Claim {
            holder,
            amount: 1,
            is_granted: true,
        });
        Some(Slot {
            slots: self.clone(),
            key,
        })
    }
}

/// It is given back on drop.
pub struct Slot {
    slots: Arc<Slots>,
    key: usize,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.claims.lock().all.remove(self.key);
    }
}
