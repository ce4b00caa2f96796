//! The memory budget.
//!
//! It is cut into pools, so that one kind of use cannot crowd out another. A call may hold memory
//! from one pool while it waits for a second. If that queue stops moving, the call can be evicted,
//! so calls never wait for each other for ever.

use std::{iter, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, future::select_ok};
use prometheus::IntCounterVec;

use crate::{
    pool::{self, ClientProgress, Pool, WaitPolicy},
    wire::{Error, Limit, Result, grpc::guarded},
};

const CAUSE: &str = "memory_budget";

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
    messages: Arc<Pool>,
    message_reserve: Arc<Pool>,
    work: Arc<Pool>,
    work_reserve: Arc<Pool>,
    uploads: Arc<Pool>,
}

impl Budget {
    /// At 512 MiB, each pool holds the most that the default limits let a call ask of it.
    pub fn new(bytes: u64, evictions: &IntCounterVec) -> Self {
        let parts_in_32 = |parts: u64| {
            let bytes = (bytes.min(1 << 40) * parts).div_ceil(32);
            Pool::new(bytes as usize, CAUSE, evictions)
        };
        Self {
            size: bytes,
            messages: parts_in_32(16),
            message_reserve: parts_in_32(1),
            work: parts_in_32(5),
            work_reserve: parts_in_32(1),
            uploads: parts_in_32(9),
        }
    }

    /// Takes `bytes` if they are free now.
    pub fn try_acquire(
        &self,
        class: Class,
        bytes: usize,
        by: &Arc<ClientProgress>,
    ) -> Option<Permit> {
        if bytes <= UNMETERED_BYTES {
            return Some(Permit::default());
        }
        self.pools(class, bytes)
            .find_map(|pool| pool.try_acquire(bytes, by))
            .map(Some)
            .map(Permit)
    }

    /// Takes `bytes` from whichever pool has them first.
    pub async fn acquire(
        &self,
        class: Class,
        bytes: usize,
        by: &Arc<ClientProgress>,
        policy: WaitPolicy,
    ) -> Result<Permit> {
        if let Some(permit) = self.try_acquire(class, bytes, by) {
            return Ok(permit);
        }
        self.check(class, bytes)?;
        let wait = |pool| Box::pin(Pool::acquire(pool, bytes, by, policy).map(|it| it.ok_or(())));
        let first = select_ok(self.pools(class, bytes).map(wait)).await;
        Ok(Permit(Some(
            first.map_err(|()| Error::Overloaded { limit: CAUSE })?.0,
        )))
    }

    /// Takes `bytes` for something that a call can do without, unless memory is getting short.
    pub fn spare(&self, bytes: usize, by: &Arc<ClientProgress>) -> Option<pool::Permit> {
        let pool = &self.messages;
        (pool.used() + bytes <= pool.capacity / 2).then(|| pool.try_acquire(bytes, by))?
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
        let Self {
            messages,
            message_reserve,
            work,
            work_reserve,
            uploads,
            ..
        } = self;
        [messages, message_reserve, work, work_reserve, uploads]
            .iter()
            .map(|it| it.used())
            .sum()
    }

    fn pool_and_reserve(&self, class: Class) -> (&Arc<Pool>, Option<&Arc<Pool>>) {
        match class {
            Class::Message => (&self.messages, Some(&self.message_reserve)),
            Class::Work => (&self.work, Some(&self.work_reserve)),
            Class::LongReply => (&self.work, None),
            Class::Upload => (&self.uploads, None),
        }
    }

    /// The pool for a request, and then its reserve if the request may use one.
    fn pools(&self, class: Class, bytes: usize) -> impl Iterator<Item = &Arc<Pool>> {
        let (pool, reserve) = self.pool_and_reserve(class);
        let reserve = reserve.filter(|reserve| bytes <= RESERVE_MAX_BYTES.min(reserve.capacity));
        iter::once(pool).chain(reserve)
    }
}

/// Part of the budget, given back on drop. It is empty for unmetered bytes.
#[derive(Default)]
pub struct Permit(Option<pool::Permit>);

impl Permit {
    /// Keeps as much of the permit as `bytes` take, until their last slice is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        let Some(permit) = self.0 else { return bytes };
        permit.shrink_to(bytes.len());
        guarded(bytes, permit)
    }
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, time::Duration};

    use tokio::time::timeout;

    use super::*;
    use crate::service::metrics::Metrics;

    const MIB: usize = 1 << 20;

    fn budget() -> (Budget, Arc<ClientProgress>) {
        (
            Budget::new(32 << 20, &Metrics::new().unwrap().evictions),
            ClientProgress::of_call(None),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn with_the_pool_full_streams_wait_unary_calls_are_refused_and_modest_ones_pass() {
        let (budget, by) = budget();
        let held = budget.try_acquire(Class::Message, 16 * MIB, &by).unwrap();
        let mut waiting = pin!(budget.acquire(Class::Message, 2 * MIB, &by, WaitPolicy::Stream));
        assert!(
            timeout(Duration::from_secs(3600), &mut waiting)
                .await
                .is_err()
        );
        let refusal = budget
            .acquire(Class::Message, 2 * MIB, &by, WaitPolicy::Unary)
            .await
            .err();
        assert_eq!(
            refusal,
            Some(Error::Overloaded {
                limit: "memory_budget"
            })
        );
        assert!(budget.try_acquire(Class::Message, MIB, &by).is_some());

        drop(held);
        let _permit = waiting.await.unwrap();
        assert_eq!(budget.used(), 2 * MIB);
    }

    #[test]
    fn bytes_keep_their_size_of_a_permit_until_the_last_slice_is_dropped() {
        let (budget, by) = budget();
        let permit = budget.try_acquire(Class::Work, 4 * MIB, &by).unwrap();
        let slice = permit.attach(vec![0; MIB].into()).slice(..1);
        assert_eq!(budget.used(), MIB);
        drop(slice);
        assert_eq!(budget.used(), 0);
    }
}
