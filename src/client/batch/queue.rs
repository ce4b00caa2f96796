//! The jobs that have no outcome yet, and how they are packed into messages.

use std::collections::VecDeque;

use super::inbox;
use crate::{
    client::{
        Rejection, Source,
        message_size::{ENVELOPE, MessageSize},
    },
    wire::pb::{self, SolveBatchRequest as Message},
};

/// The bytes of unanswered jobs at which reading pauses.
const WINDOW: usize = 8 << 20;

pub struct Job<L> {
    /// Comes back with the outcome. It is never sent, so the server's limit on ids cannot bite.
    pub(super) label: L,
    pub(super) grid: Result<Source, Rejection>,
    /// The memory that it takes.
    pub bytes: usize,
}

impl<L> Job<L> {
    /// `label_bytes` is the memory that the label points to.
    pub fn new(label: L, label_bytes: usize, grid: Result<Source, Rejection>) -> Self {
        let grid_bytes = match &grid {
            Ok(Source::Memory(grid)) => grid.cells.len(),
            // It holds a file open, so few should wait at once.
            Ok(Source::File { .. }) => WINDOW,
            Err(rejection) => rejection.reason.capacity() + rejection.message.capacity(),
        };
        Self {
            label,
            grid,
            bytes: size_of::<Self>() + label_bytes + grid_bytes,
        }
    }
}

/// The jobs that have been read and have no outcome yet.
pub struct Queue<L> {
    jobs: VecDeque<Job<L>>,
    bytes: usize,
    /// How many jobs from the front the current call has dealt with, rejected ones included.
    sent: usize,
    inbox: inbox::Receiver<Job<L>>,
    inbox_ended: bool,
    pub with_route: bool,
}

impl<L> Queue<L> {
    pub fn new(inbox: inbox::Receiver<Job<L>>, with_route: bool) -> Self {
        Self {
            jobs: VecDeque::new(),
            bytes: 0,
            sent: 0,
            inbox,
            inbox_ended: false,
            with_route,
        }
    }

    /// The job whose outcome is due next.
    pub fn front(&self) -> Option<&Job<L>> {
        self.jobs.front()
    }

    /// Whether the current call owes a result.
    pub fn has_sent_jobs(&self) -> bool {
        self.sent > 0
    }

    /// Lets the next call send every job again.
    pub fn rewind(&mut self) {
        self.sent = 0;
    }

    pub fn has_inbox_ended(&self) -> bool {
        self.inbox_ended
    }

    pub fn wants_more(&self) -> bool {
        !self.inbox_ended && self.bytes < WINDOW
    }

    pub async fn refill(&mut self) {
        let jobs = self.inbox.take().await;
        self.inbox_ended = jobs.is_empty();
        self.bytes += jobs.iter().map(|job| job.bytes).sum::<usize>();
        self.jobs.extend(jobs);
    }

    pub fn pop(&mut self) -> Job<L> {
        let job = self.jobs.pop_front().expect("an outcome belongs to a job");
        self.bytes -= job.bytes;
        // A job that was rejected or solved alone may never have been sent.
        self.sent = self.sent.saturating_sub(1);
        job
    }

    /// Takes the front job if it came with its outcome, and so needs no server.
    pub fn pop_rejected(&mut self) -> Option<(L, Rejection)> {
        if self.jobs.front()?.grid.is_ok() {
            return None;
        }
        let job = self.pop();
        Some((job.label, job.grid.err()?))
    }

    /// Packs the unsent jobs into messages, up to the first that needs a call of its own.
    pub fn pack(&mut self, limits: &pb::Limits, size: MessageSize) -> Vec<Message> {
        let mut messages = Vec::new();
        // While calls keep breaking, only one message is under way. A later one could otherwise
        // break the call before the answers to this one have come.
        while !size.is_reduced() || !self.has_sent_jobs() {
            let items = self.items_of_next_message(limits, size);
            if items.is_empty() {
                break;
            }
            messages.push(Message { items });
        }
        messages
    }

    fn items_of_next_message(
        &mut self,
        limits: &pb::Limits,
        size: MessageSize,
    ) -> Vec<pb::BatchItem> {
        let mut items = Vec::new();
        let mut bytes = 0;
        for job in self.jobs.range(self.sent..) {
            if let Ok(source) = &job.grid {
                let Some(grid) = size.whole(source, limits) else {
                    break;
                };
                bytes += grid.cells.len() + ENVELOPE;
                let is_full = bytes > size.bytes(limits)
                    || items.len() as u64 >= limits.max_items_per_message;
                if is_full && !items.is_empty() {
                    break;
                }
                items.push(pb::BatchItem {
                    grid: Some(grid.clone().into()),
                    with_route: self.with_route,
                    ..Default::default()
                });
            }
            self.sent += 1;
        }
        items
    }
}
