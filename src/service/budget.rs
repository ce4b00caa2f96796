//! The memory budget.
//!
//! It is cut into pools, so that one kind of use cannot crowd out another. A call takes memory for a
//! message first, then to inflate it, and last to solve it. Nobody waits for an earlier pool while
//! holding a later one, so calls never wait for each other for ever. Uploads are the exception, and
//! [`Budget::start_upload`] deals with it.

use std::{iter, sync::Arc};

use bytes::Bytes;
use futures_util::future::select_all;
use prometheus::IntCounterVec;
use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::{
    pool::{self, Activity, Phase, Pool},
    wire::{Error, Limit, Result, grpc::guarded},
};

/// This much needs no permit, so that a small call is served however full the budget is.
/// `--max-calls` bounds the sum.
pub const UNMETERED_BYTES: usize = 64 << 10;

/// A request for up to this much may use a reserve, which larger ones cannot fill.
const RESERVE_MAX_BYTES: usize = 1 << 20;

/// What memory is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A request message, from its prefix until it is solved.
    Message,
    /// What a compressed message becomes, once it has arrived.
    Inflated,
    /// Solving one message, and the reply until it is sent.
    Work,
    /// Work whose reply is long. It has no reserve, since a slow reader would keep it.
    LongReply,
    /// What `SolveLarge` keeps from one band to the next.
    Upload,
}

impl Class {
    pub fn of_work(reply_bytes: usize) -> Self {
        if reply_bytes <= UNMETERED_BYTES {
            Self::Work
        } else {
            Self::LongReply
        }
    }
}

pub struct Budget {
    pub size: u64,
    /// The limit on a message, lowered to what the budget can hold and a prefix can declare.
    pub max_message_bytes: usize,
    messages: Arc<Pool>,
    message_reserve: Arc<Pool>,
    /// Room for one more message, outside the budget. Compressed messages may fill `messages`, and
    /// without this none of them could then be inflated.
    inflation_reserve: Arc<Pool>,
    work: Arc<Pool>,
    work_reserve: Arc<Pool>,
    uploads: Arc<Pool>,
    /// The bytes of `messages` that may be held by uploads that are waiting to start.
    first_bands: Semaphore,
}

impl Budget {
    /// At 512 MiB, each pool holds the most that the default limits let a call ask of it.
    pub fn new(size: u64, max_message_bytes: u64, evictions: &IntCounterVec) -> Self {
        let parts_in_32 = |parts: u64| {
            let bytes = (size.min(1 << 40) * parts).div_ceil(32);
            Pool::new(bytes as usize, evictions)
        };
        let messages = parts_in_32(16);
        let largest = messages.capacity.clamp(UNMETERED_BYTES, u32::MAX as usize);
        let max_message_bytes = max_message_bytes.min(largest as u64) as usize;
        Self {
            size,
            max_message_bytes,
            first_bands: Semaphore::new(messages.capacity.saturating_sub(max_message_bytes) / 2),
            messages,
            message_reserve: parts_in_32(1),
            inflation_reserve: Pool::new(max_message_bytes, evictions),
            work: parts_in_32(5),
            work_reserve: parts_in_32(1),
            uploads: parts_in_32(9),
        }
    }

    /// Takes `bytes` if they are free now.
    pub fn try_acquire(&self, class: Class, bytes: usize, by: &Arc<Activity>) -> Option<Permit> {
        if bytes <= UNMETERED_BYTES {
            return Some(Permit::Unmetered);
        }
        self.pools(class, bytes)
            .find_map(|pool| pool.try_acquire(bytes, by))
            .map(Permit::Owned)
    }

    /// Waits for `bytes` from whichever pool has them first.
    pub async fn wait_for(
        &self,
        class: Class,
        bytes: usize,
        by: &Arc<Activity>,
    ) -> Result<pool::Grant> {
        self.check(class, bytes)?;
        let _queued = by.enter(Phase::Queued);
        let waits = self
            .pools(class, bytes)
            .map(|pool| Box::pin(pool.acquire(bytes, by)));
        Ok(select_all(waits).await.0)
    }

    /// Takes what an upload keeps between its bands, while it holds its first band.
    ///
    /// Uploads that have begun need memory for their next band. So a new one waits only while the
    /// first bands of all who wait leave plenty of that, and is otherwise refused. A compressed one
    /// never waits, since its band may be in the reserve that the others need to inflate theirs.
    pub async fn start_upload(
        &self,
        bytes: usize,
        first_band_bytes: usize,
        is_compressed: bool,
        by: &Arc<Activity>,
    ) -> Result<Permit> {
        if let Some(permit) = self.try_acquire(Class::Upload, bytes, by) {
            return Ok(permit);
        }
        self.check(Class::Upload, bytes)?;
        match self.first_bands.try_acquire_many(first_band_bytes as u32) {
            Ok(_place) if !is_compressed => {
                let permit = self.wait_for(Class::Upload, bytes, by).await?;
                Ok(Permit::Owned(permit))
            }
            _ => {
                self.uploads.make_room(bytes);
                Err(Error::Overloaded { limit: Pool::LIMIT })
            }
        }
    }

    /// Takes `bytes` for something that a call can do without, unless memory is getting short.
    pub fn spare(&self, bytes: usize, by: &Arc<Activity>) -> Option<pool::Grant> {
        let pool = &self.messages;
        if pool.used() + bytes > pool.capacity / 2 {
            return None;
        }
        pool.try_acquire(bytes, by)
    }

    pub fn is_from_reserve(&self, grant: &pool::Grant) -> bool {
        grant.is_from(&self.message_reserve)
    }

    /// The most that one permit can hold.
    pub fn largest(&self, class: Class) -> usize {
        self.pool_and_reserve(class).0.capacity.max(UNMETERED_BYTES)
    }

    /// Refuses a request that no wait could satisfy.
    pub fn check(&self, class: Class, bytes: usize) -> Result<()> {
        Limit::WorkingMemory.check(bytes as u64, self.largest(class) as u64)
    }

    pub fn used(&self) -> usize {
        let pools = [
            &self.messages,
            &self.message_reserve,
            &self.work,
            &self.work_reserve,
            &self.uploads,
        ];
        pools.iter().map(|pool| pool.used()).sum()
    }

    fn pool_and_reserve(&self, class: Class) -> (&Arc<Pool>, Option<&Arc<Pool>>) {
        match class {
            Class::Message => (&self.messages, Some(&self.message_reserve)),
            Class::Inflated => (&self.messages, Some(&self.inflation_reserve)),
            Class::Work => (&self.work, Some(&self.work_reserve)),
            Class::LongReply => (&self.work, None),
            Class::Upload => (&self.uploads, None),
        }
    }

    /// The pool for a request, and then its reserve if the request may use one.
    fn pools(&self, class: Class, bytes: usize) -> impl Iterator<Item = &Arc<Pool>> {
        let (pool, reserve) = self.pool_and_reserve(class);
        let may_use_reserve = bytes <= RESERVE_MAX_BYTES || class == Class::Inflated;
        let reserve = reserve.filter(|reserve| may_use_reserve && bytes <= reserve.capacity);
        iter::once(pool).chain(reserve)
    }
}

/// The right to hold some memory, which ends on drop.
pub enum Permit {
    Unmetered,
    Owned(pool::Grant),
    /// It goes back to a stream's [lease](super::lease).
    Leased(OwnedMutexGuard<pool::Grant>),
}

impl Permit {
    /// Keeps as much of the permit as `bytes` take, until their last slice is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        match self {
            Self::Unmetered => bytes,
            Self::Owned(mut permit) => {
                permit.shrink_to(bytes.len());
                guarded(bytes, permit)
            }
            Self::Leased(permit) => guarded(bytes, permit),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, time::Duration};

    use tokio::time::timeout;

    use super::*;
    use crate::service::metrics::Metrics;

    const MIB: usize = 1 << 20;

    fn budget() -> Budget {
        Budget::new(32 << 20, 16 << 20, &Metrics::new().unwrap().evictions)
    }

    #[tokio::test(start_paused = true)]
    async fn with_the_pool_full_a_large_message_waits_and_the_reserves_serve() {
        let budget = budget();
        let by = Activity::anonymous();
        let held = budget.try_acquire(Class::Message, 16 * MIB, &by).unwrap();
        let mut waiting = pin!(budget.wait_for(Class::Message, 2 * MIB, &by));
        let minute = Duration::from_secs(60);
        assert!(timeout(minute, &mut waiting).await.is_err());
        assert!(budget.try_acquire(Class::Message, MIB, &by).is_some());
        assert!(budget.try_acquire(Class::Inflated, 16 * MIB, &by).is_some());

        drop(held);
        let _permit = waiting.await.unwrap();
        assert_eq!(budget.used(), 2 * MIB);
    }

    #[test]
    fn bytes_keep_their_size_of_a_permit_until_the_last_slice_is_dropped() {
        let budget = budget();
        let by = Activity::anonymous();
        let permit = budget.try_acquire(Class::Work, 4 * MIB, &by).unwrap();
        let slice = permit.attach(vec![0; MIB].into()).slice(..1);
        assert_eq!(budget.used(), MIB);
        drop(slice);
        assert_eq!(budget.used(), 0);
    }
}
