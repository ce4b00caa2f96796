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

/// A request for permits has 32 bits, so each stands for this many bytes.
const UNIT: usize = 1 << 10;

pub struct Pool {
    /// In bytes.
    pub capacity: usize,
    free: Arc<Semaphore>,
    claims: Mutex<Claims>,
}

impl Pool {
    pub const LIMIT: &str = "memory_budget";

    pub fn new(capacity: usize, evictions: &IntCounterVec) -> Arc<Self> {
        let units = capacity.div_ceil(UNIT);
        Arc::new(Self {
            capacity,
            free: Arc::new(Semaphore::new(units)),
            claims: Mutex::new(Claims::new(units, Self::LIMIT, evictions)),
        })
    }

    pub fn used(&self) -> usize {
        (self.capacity.div_ceil(UNIT) - self.free.available_permits()) * UNIT
    }

    /// Takes `bytes` if they are free and nobody is waiting.
    pub fn try_acquire(self: &Arc<Self>, bytes: usize, by: &Arc<impl Holder>) -> Option<Grant> {
        let units = u32::try_from(bytes.div_ceil(UNIT)).ok()?;
        let granted = self.free.clone().try_acquire_many_owned(units).ok()?;
        Some(self.claim(bytes, by, Some(granted)))
    }

    /// Waits for `bytes`, behind all who asked earlier. They must be within the pool's capacity.
    pub async fn acquire(self: &Arc<Self>, bytes: usize, by: &Arc<impl Holder>) -> Grant {
        let mut grant = self.claim(bytes, by, None);
        let units = bytes.div_ceil(UNIT) as u32;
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

    /// For a request that is refused and will come again: evicts idle holders, so that it then fits.
    pub fn make_room(&self, bytes: usize) {
        let mut claims = self.claims.lock();
        if !claims.make_room(bytes.div_ceil(UNIT)) {
            claims.report_holders();
        }
    }

    fn claim(
        self: &Arc<Self>,
        bytes: usize,
        by: &Arc<impl Holder>,
        granted: Option<OwnedSemaphorePermit>,
    ) -> Grant {
        let key = self.claims.lock().all.insert(Claim {
            holder: by.clone(),
            amount: bytes.div_ceil(UNIT),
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
            let surplus = granted.num_permits().saturating_sub(bytes.div_ceil(UNIT));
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
