//! Lets a stream reuse the memory that it had to wait for.
//!
//! A careless caller holds its memory until it is evicted, while a good stream gives its own back in
//! milliseconds. If the stream then went to the back of the queue, it would wait for the whole crowd
//! before each message, and its job would never finish.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::{
    Call,
    budget::{Class, Permit},
};
use crate::{
    pool::{self, IDLE_AFTER, Phase},
    wire::Result,
};

pub struct Lease {
    /// Each message locks it in turn.
    grant: Arc<Mutex<pool::Grant>>,
    bytes: usize,
    expires: Instant,
}

impl Lease {
    /// A stream that sends nothing for this long has no next message ready, and gives up its lease.
    pub const LONGEST_PAUSE: Duration = Duration::from_millis(100);

    /// Takes the memory for a stream's next message when the budget has none free. It comes from the
    /// stream's lease, or else from waiting for a new one.
    pub async fn acquire(lease: &mut Option<Self>, call: &Call, bytes: usize) -> Result<Permit> {
        lease.take_if(|lease| lease.bytes < bytes || lease.expires <= Instant::now());
        let lease = match lease {
            Some(lease) => lease,
            None => lease.insert(Self::wait_for(call, bytes).await?),
        };
        let _queued = call.activity.enter(Phase::Queued);
        Ok(Permit::Leased(lease.grant.clone().lock_owned().await))
    }

    async fn wait_for(call: &Call, bytes: usize) -> Result<Self> {
        // The next messages may be a little larger.
        let bytes = (bytes + bytes / 16).min(call.budget.max_message_bytes);
        let waiting = call.budget.wait_for(Class::Message, bytes, &call.activity);
        let grant = waiting.await?;
        // It lasts as long as a careless caller could have held it. The reserve must keep moving.
        let mut expires = Instant::now();
        if !call.budget.is_from_reserve(&grant) {
            expires += IDLE_AFTER;
        }
        Ok(Self {
            grant: Arc::new(Mutex::new(grant)),
            bytes,
            expires,
        })
    }
}
