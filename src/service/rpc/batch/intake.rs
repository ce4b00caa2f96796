//! Reads a batch's messages, and takes the memory for each of their chunks.

use std::{sync::Arc, vec};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::chunk::{Chunk, cut_into_chunks};
use crate::{
    service::{
        Call,
        budget::{Class, Permit, UNMETERED_BYTES},
        codec::Messages,
    },
    wire::Result,
};

/// The memory that a chunk holds.
pub struct Permits {
    pub work: Permit,
    pub quota: OwnedSemaphorePermit,
}

pub struct Intake {
    call: Arc<Call>,
    messages: Messages,
    /// The bytes of results that may be under way. It keeps a stream that is read slowly from taking
    /// the memory that all calls work in.
    quota: Arc<Semaphore>,
    quota_bytes: usize,
    /// What is left of the last message.
    chunks: vec::IntoIter<Chunk>,
    /// Whether that message is small enough to be unmetered.
    is_small: bool,
    /// How many items the call has had.
    items: u64,
}

impl Intake {
    pub fn new(call: Arc<Call>, messages: Messages) -> Self {
        let quota_bytes = (call.budget.largest(Class::Work) / 8).min(1 << 28);
        let quota = Arc::new(Semaphore::new(quota_bytes));
        Self {
            call,
            messages,
            quota,
            quota_bytes,
            chunks: Vec::new().into_iter(),
            is_small: false,
            items: 0,
        }
    }

    pub async fn next(mut self) -> Result<Option<((Chunk, Permits), Self)>> {
        loop {
            if let Some(chunk) = self.chunks.next() {
                self.items += chunk.items as u64;
                let permits = self.acquire(&chunk).await?;
                return Ok(Some(((chunk, permits), self)));
            }
            let Some(message) = self.messages.next().await? else {
                return Ok(None);
            };
            let first_index = self.items;
            self.is_small = message.len() <= UNMETERED_BYTES;
            // Checking a message is several times quicker than solving it.
            let bytes = message.len() / 4;
            let cutting = move |call: &_, _: &_| cut_into_chunks(call, &message, first_index);
            self.chunks = self.call.run(bytes, cutting).await?.into_iter();
        }
    }

    /// A call may have only one unmetered chunk at a time. So chunks are solved side by side only
    /// with memory from the budget, which is worth taking only for a large message.
    async fn acquire(&mut self, chunk: &Chunk) -> Result<Permits> {
        let class = Class::of_work(chunk.reply_bytes);
        let needed = chunk.listed_bytes() + chunk.working_bytes + chunk.reply_bytes;
        let needed = needed.min(self.call.budget.largest(class));
        if !self.is_small {
            let quota = self.take_quota(chunk.reply_bytes).await;
            let metered = needed.max(UNMETERED_BYTES + 1);
            if let Some(work) = self.call.try_acquire(class, metered) {
                return Ok(Permits { work, quota });
            }
        }
        let quota = self.take_quota(self.quota_bytes).await;
        let work = self.call.acquire(class, needed).await?;
        Ok(Permits { work, quota })
    }

    fn take_quota(&self, bytes: usize) -> impl Future<Output = OwnedSemaphorePermit> + use<> {
        let taking = self
            .quota
            .clone()
            .acquire_many_owned(bytes.min(self.quota_bytes) as u32);
        async { taking.await.expect("it is never closed") }
    }
}
