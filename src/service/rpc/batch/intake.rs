//! Reads a batch's messages, and takes the memory for each of their chunks.

use std::{mem, sync::Arc};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::chunk::{Chunk, Size, Uncut};
use crate::{
    service::{
        Call,
        budget::{Class, Permit, UNMETERED_BYTES},
        codec::Messages,
    },
    wire::Result,
};

/// Checking a message is about this many times as quick as solving it.
const CHECKING_SPEEDUP: usize = 4;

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
    uncut: Uncut,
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
            uncut: Uncut::default(),
        }
    }

    pub async fn next(mut self) -> Result<Option<((Chunk, Permits), Self)>> {
        while self.uncut.is_empty() {
            let Some(message) = self.messages.next().await? else {
                return Ok(None);
            };
            self.uncut = self.count(message).await?;
        }
        let chunk = self.cut().await?;
        let permits = self.acquire(chunk.size).await?;
        Ok(Some(((chunk, permits), self)))
    }

    async fn count(&mut self, message: Bytes) -> Result<Uncut> {
        let next_index = self.uncut.next_index;
        let bytes = message.len() / CHECKING_SPEEDUP;
        let counting = move |call: &Call, _: &_| Uncut::new(message, next_index, &call.limits);
        self.call.run(bytes, counting).await
    }

    async fn cut(&mut self) -> Result<Chunk> {
        let mut uncut = mem::take(&mut self.uncut);
        let bytes = uncut.bytes_to_cut() / CHECKING_SPEEDUP;
        let cutting = move |call: &_, _: &_| Ok((uncut.cut(call)?, uncut));
        let (chunk, rest) = self.call.run(bytes, cutting).await?;
        self.uncut = rest;
        Ok(chunk)
    }

    /// A call may have only one unmetered chunk at a time. So chunks are solved side by side only
    /// with memory from the budget, which is worth taking only for a large message.
    async fn acquire(&mut self, chunk: Size) -> Result<Permits> {
        let class = Class::of_work(chunk.reply_bytes);
        let needed = chunk.listed_bytes() + chunk.working_bytes + chunk.reply_bytes;
        let needed = needed.min(self.call.budget.largest(class));
        if !self.uncut.is_small {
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
