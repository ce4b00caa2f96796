//! How large messages are. A proxy may have a lower limit than the one that `GetInfo` reports, so
//! they shrink while calls keep breaking.

use std::time::Duration;

use tokio::time::Instant;

use super::Source;
use crate::wire::pb::{self, PackedGrid};

/// The most bytes that protobuf puts around the cells of a request or an item.
pub const ENVELOPE: usize = 48;

/// A server is fastest with messages of this size.
const FULL: usize = 1 << 20;
const SMALLEST: usize = 1 << 10;
/// How long a smaller size is kept. The trouble may have been an outage, and not a limit.
const RESTORE_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct MessageSize {
    bytes: usize,
    shrunk_at: Instant,
    /// The calls since the last answer that reached a server and then broke.
    breaks: usize,
}

impl MessageSize {
    pub fn full() -> Self {
        Self {
            bytes: FULL,
            shrunk_at: Instant::now(),
            breaks: 0,
        }
    }

    pub fn is_reduced(self) -> bool {
        self.bytes < FULL
    }

    /// Whether the same message has broken more than one call, and so may be the cause.
    pub fn is_stuck(self) -> bool {
        self.breaks > 1
    }

    pub fn note_break(&mut self) {
        self.breaks += 1;
        if self.is_stuck() {
            self.bytes = SMALLEST.max(self.bytes / 4);
            self.shrunk_at = Instant::now();
        }
    }

    pub fn note_answer(&mut self) {
        self.breaks = 0;
        if self.is_reduced() && self.shrunk_at.elapsed() >= RESTORE_AFTER {
            self.bytes = FULL;
        }
    }

    /// The size to fill messages to. One grid or one row may be larger.
    pub fn bytes(self, limits: &pb::Limits) -> usize {
        limits.max_message_bytes.min(self.bytes as u64) as usize
    }

    /// The grid, if it is in memory and is to be sent in one message.
    pub fn whole<'a>(self, source: &'a Source, limits: &pb::Limits) -> Option<&'a PackedGrid> {
        let Source::Memory(grid) = source else {
            return None;
        };
        let largest = if self.is_reduced() {
            self.bytes(limits)
        } else {
            limits.max_message_bytes as usize
        };
        (grid.cells.len() + ENVELOPE <= largest).then_some(grid)
    }
}
