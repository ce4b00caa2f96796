//! A limited resource that clients share: bytes of memory, or slots for calls or connections.
//!
//! A pool is a semaphore that knows who holds it. While there is room, nobody is disturbed. When
//! there is none and someone asks, it evicts a holder that makes no use of its part. `ledger.rs`
//! decides who is served next, and `eviction.rs` who has to go.

mod eviction;
mod ledger;
mod progress;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use self::ledger::{Ledger, Waiter};
pub use self::progress::{ClientProgress, Phase};

/// How far a client may lag before it can be evicted. An ordinary pause is shorter.
pub const GRACE: Duration = Duration::from_secs(2);

/// How often waiters look for a holder to evict.
const SCAN_INTERVAL: Duration = Duration::from_millis(50);

/// How long a unary call waits: enough for a holder that has just stalled to be evicted.
const UNARY_WAIT: Duration = Duration::from_millis(2500);

/// How a call waits for memory, in order of priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitPolicy {
    /// An upload that has begun waits as long as it takes, or all that it has sent would be wasted.
    Upload,
    /// It waits briefly, and is then refused so that it can try another replica.
    Unary,
    /// It waits for as long as the queue moves, or nobody needs what it already holds.
    Stream,
}

impl WaitPolicy {
    /// How long the queue may stand still before the call must give up what it holds to others.
    fn patience(self) -> Duration {
        match self {
            Self::Upload => Duration::MAX,
            Self::Unary => SCAN_INTERVAL,
            Self::Stream => GRACE / 2,
        }
    }
}

pub struct Pool {
    pub capacity: usize,
    /// The limit's name, for errors and metrics.
    pub cause: &'static str,
    evictions: IntCounter,
    ledger: Mutex<Ledger>,
}

impl Pool {
    pub fn new(capacity: usize, cause: &'static str, evictions: &IntCounterVec) -> Arc<Self> {
        let evictions = evictions.with_label_values(&[cause]);
        let ledger = Mutex::new(Ledger {
            free: capacity,
            ..Ledger::default()
        });
        Arc::new(Self {
            capacity,
            cause,
            evictions,
            ledger,
        })
    }

    pub fn used(&self) -> usize {
        let ledger = self.ledger.lock();
        self.capacity - ledger.free - ledger.turns.iter().map(|turn| turn.kept).sum::<usize>()
    }

    /// Takes `amount` if it can be had without waiting.
    pub fn try_acquire(
        self: &Arc<Self>,
        amount: usize,
        by: &Arc<ClientProgress>,
    ) -> Option<Permit> {
        self.ledger.lock().try_take(amount, by).map(|id| Permit {
            pool: self.clone(),
            id,
        })
    }

    /// Takes one slot at once: a free one, or that of the holder that has been idle longest.
    pub fn try_acquire_slot(self: &Arc<Self>, by: &Arc<ClientProgress>) -> Option<Permit> {
        let ledger = &mut *self.ledger.lock();
        if ledger.free == 0 {
            self.evict_idlest(ledger)?;
        }
        ledger.try_take(1, by).map(|id| Permit {
            pool: self.clone(),
            id,
        })
    }

    /// Takes one slot. While new holders have yet to show whether they will use theirs, it waits to
    /// see, since a refusal would leave those slots to whoever comes back most often.
    pub async fn acquire_slot(self: &Arc<Self>, by: &Arc<ClientProgress>) -> Option<Permit> {
        loop {
            let slot = self.try_acquire_slot(by);
            if slot.is_some() || !self.has_unproven_holder() {
                return slot;
            }
            sleep(SCAN_INTERVAL).await;
        }
    }

    /// Waits for `amount`, and evicts holders meanwhile. It gives nothing if the call is refused or
    /// is itself evicted.
    pub async fn acquire(
        self: &Arc<Self>,
        amount: usize,
        by: &Arc<ClientProgress>,
        policy: WaitPolicy,
    ) -> Option<Permit> {
        let (start, (granted, mut grant)) = (Instant::now(), oneshot::channel());
        let waiter = Waiter {
            client: by.clone(),
            amount,
            policy,
            granted,
        };
        let id = self.ledger.lock().enqueue(waiter, self.capacity)?;
        let permit = Permit {
            pool: self.clone(),
            id,
        };
        let waiting = async {
            let mut _stuck = None;
            while timeout(SCAN_INTERVAL, &mut grant).await.is_err() {
                if policy == WaitPolicy::Unary && start.elapsed() >= UNARY_WAIT {
                    return None;
                }
                let ledger = &mut *self.ledger.lock();
                // What has been kept for the call is evidently too little.
                ledger
                    .turns
                    .iter_mut()
                    .filter(|it| it.is_of(by))
                    .for_each(|it| it.ends = start);
                let stands_still = ledger
                    .moved
                    .is_some_and(|it| it.elapsed() >= policy.patience());
                _stuck = stands_still.then(|| by.enter(Phase::Stuck));
                self.evict_for_waiters(ledger);
            }
            Some(permit)
        };
        by.wait(Phase::Queued, waiting)
            .await
            .ok()?
            .filter(|_| !by.is_evicted())
    }
}

/// Part of a pool, or a place in its queue. It is given back on drop.
pub struct Permit {
    pool: Arc<Pool>,
    id: u64,
}

impl Permit {
    /// Gives back all but `amount`.
    pub fn shrink_to(&self, amount: usize) {
        self.pool.ledger.lock().shrink(self.id, amount);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pool.ledger.lock().release(self.id);
    }
}
