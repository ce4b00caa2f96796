//! A pool of memory: a fair semaphore that knows who holds it.

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use super::{
    Holder, IDLE_AFTER,
    claims::{Claim, Claims},
};

/// How often those that wait look for a holder to evict.
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);

pub struct Pool {
    /// In bytes.
    pub capacity: usize,
    free: Arc<Semaphore>,
    claims: Mutex<Claims>,
}

impl Pool {
    pub const LIMIT: &str = "memory_budget";

    /// Memory is counted in these, since a request for permits has only 32 bits.
    pub const UNIT: usize = 1 << 10;

    pub fn new(capacity: usize, evictions: &IntCounterVec) -> Arc<Self> {
        let units = capacity.div_ceil(Pool::UNIT);
        Arc::new(Self {
            capacity,
            free: Arc::new(Semaphore::new(units)),
            claims: Mutex::new(Claims::new(units, Self::LIMIT, evictions)),
        })
    }

    pub fn used(&self) -> usize {
        (self.capacity.div_ceil(Pool::UNIT) - self.free.available_permits()) * Pool::UNIT
    }

    /// Takes `bytes` if they are free and nobody is waiting.
    pub fn try_acquire(self: &Arc<Self>, bytes: usize, by: &Arc<impl Holder>) -> Option<Grant> {
        let units = u32::try_from(bytes.div_ceil(Pool::UNIT)).ok()?;
        let granted = self.free.clone().try_acquire_many_owned(units).ok()?;
        Some(self.claim(bytes, by, Some(granted)))
    }

    /// Waits for `bytes`, behind all who asked earlier. They must be within the pool's capacity.
    pub async fn acquire(self: &Arc<Self>, bytes: usize, by: &Arc<impl Holder>) -> Grant {
        let mut grant = self.claim(bytes, by, None);
        let units = bytes.div_ceil(Pool::UNIT) as u32;
        let mut granting = pin!(self.free.clone().acquire_many_owned(units));
        let start = Instant::now();
        loop {
            if let Ok(granted) = timeout(SEARCH_INTERVAL, &mut granting).await {
                grant.granted = Some(granted.expect("the semaphore is never closed"));
                self.claims.lock().all[grant.key].is_granted = true;
                return grant;
            }
            let mut claims = self.claims.lock();
            if !claims.make_room(0) && start.elapsed() > IDLE_AFTER {
                claims.report_holders();
            }
        }
    }

    /// For a request that cannot wait in the queue: evicts idle holders, and returns whether `bytes`
    /// will be free once they have let go.
    pub fn make_room(&self, bytes: usize) -> bool {
        let mut claims = self.claims.lock();
        let has_room = claims.make_room(bytes.div_ceil(Pool::UNIT));
        if !has_room {
            claims.report_holders();
        }
        has_room
    }

    fn claim(
        self: &Arc<Self>,
        bytes: usize,
        by: &Arc<impl Holder>,
        granted: Option<OwnedSemaphorePermit>,
    ) -> Grant {
        let key = self.claims.lock().all.insert(Claim {
            holder: by.clone(),
            amount: bytes.div_ceil(Pool::UNIT),
            is_granted: granted.is_some(),
        });
        Grant {
            pool: self.clone(),
            key,
            granted,
        }
    }
}

/// Part of a pool, which is given back on drop.
pub struct Grant {
    pool: Arc<Pool>,
    key: usize,
    granted: Option<OwnedSemaphorePermit>,
}

impl Grant {
    pub fn is_from(&self, pool: &Arc<Pool>) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        if let Some(granted) = &mut self.granted {
            let surplus = granted
                .num_permits()
                .saturating_sub(bytes.div_ceil(Pool::UNIT));
            drop(granted.split(surplus));
            self.pool.claims.lock().all[self.key].amount -= surplus;
        }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.pool.claims.lock().all.remove(self.key);
    }
}
