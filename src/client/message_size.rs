//! How large messages are, which is less than the server allows while large ones break the call.
//!
//! A proxy may have a limit of its own, which `GetInfo` knows nothing about.

use std::time::Duration;

use tokio::time::Instant;

use super::Source;
use crate::wire::pb::{self, PackedGrid};

/// The most bytes that protobuf puts around the cells of a request or an item.
pub const ENVELOPE: usize = 48;

/// The sizes to fill messages to. A server is fastest with the first, and the last is one grid or
/// one row to a message.
const SIZES: [usize; 5] = [1 << 20, 128 << 10, 16 << 10, 2 << 10, 0];
/// A grid of up to this many bytes is not worth cutting into bands.
const SMALL_GRID: usize = 2 << 10;
/// How long a smaller size is kept. The trouble may have been an outage, and not a limit.
const GROW_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct MessageSize {
    /// An index into [`SIZES`].
    step: usize,
    changed_at: Instant,
    /// The calls since the last answer that reached a server and then broke.
    breaks: usize,
}

impl MessageSize {
    pub fn full() -> Self {
        Self {
            step: 0,
            changed_at: Instant::now(),
            breaks: 0,
        }
    }

    pub fn is_reduced(self) -> bool {
        self.step > 0
    }

    /// Whether the same message has broken more than one call, and so may be the cause.
    pub fn is_stuck(self) -> bool {
        self.breaks > 1
    }

    pub fn note_break(&mut self) {
        self.breaks += 1;
        if self.is_stuck() {
            (self.step, self.changed_at) = ((self.step + 1).min(SIZES.len() - 1), Instant::now());
        }
    }

    pub fn note_answer(&mut self) {
        self.breaks = 0;
        if self.is_reduced() && self.changed_at.elapsed() >= GROW_AFTER {
            (self.step, self.changed_at) = (self.step - 1, Instant::now());
        }
    }

    /// The size to fill messages to. One grid or one row may be larger.
    pub fn bytes(self, limits: &pb::Limits) -> usize {
        limits.max_message_bytes.min(SIZES[self.step] as u64) as usize
    }

    /// The grid, if it is in memory and is to be sent in one message.
    pub fn whole<'a>(self, source: &'a Source, limits: &pb::Limits) -> Option<&'a PackedGrid> {
        let Source::Memory(grid) = source else {
            return None;
        };
        let bytes = grid.cells.len() + ENVELOPE;
        let too_large = self.is_reduced() && bytes > SIZES[self.step].max(SMALL_GRID);
        (bytes as u64 <= limits.max_message_bytes && !too_large).then_some(grid)
    }
}
