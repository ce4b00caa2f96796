//! The part of a reply that is made and not yet sent.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};

use crate::{pool::Grant, service::Call};

/// Any call may hold one block. Messages are copied into blocks, so that small ones take no more
/// than their size, and so that a piece in the host never keeps a large message alive.
const BLOCK_BYTES: usize = 64 << 10;

/// While memory is plentiful, a stream may hold this many. That lets a client send some 200,000
/// items of a batch before it reads any result.
const MAX_BLOCKS: usize = 64;

#[derive(Default)]
pub struct Backlog {
    blocks: VecDeque<Block>,
    /// What is left of the latest message, for which the blocks have no room.
    overflow: Bytes,
    /// Whether the pieces that have been taken may end inside a message.
    is_inside_message: bool,
}

struct Block {
    bytes: BytesMut,
    ends_a_message: bool,
    _spare_memory: Option<Grant>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        !self.overflow.is_empty()
    }

    /// Adds a message to a backlog that is not full.
    pub fn push(&mut self, message: Bytes, call: &Call) {
        self.overflow = message;
        self.fill_blocks(call);
    }

    /// Takes up to `most` bytes from the front.
    pub fn take_piece(&mut self, most: usize, call: &Call) -> Bytes {
        let Some(block) = self.blocks.front_mut() else {
            return Bytes::new();
        };
        let piece = block.bytes.split_to(most.min(block.bytes.len()));
        self.is_inside_message = !block.bytes.is_empty() || !block.ends_a_message;
        if block.bytes.is_empty() {
            self.blocks.pop_front();
            self.fill_blocks(call);
        }
        piece.freeze()
    }

    /// What must still be sent for the reply to stop at the end of a message. It gives nothing if
    /// that is more than a block.
    pub fn into_rest_of_message(mut self) -> Option<Bytes> {
        if !self.is_inside_message {
            return Some(Bytes::new());
        }
        let block = self
            .blocks
            .pop_front()
            .filter(|block| block.ends_a_message)?;
        Some(block.bytes.freeze())
    }

    fn fill_blocks(&mut self, call: &Call) {
        while self.is_full() {
            let fits = |block: &Block| block.bytes.len() + self.overflow.len() <= BLOCK_BYTES;
            if !self.blocks.back().is_some_and(fits) {
                let Some(block) = self.new_block(call) else {
                    return;
                };
                self.blocks.push_back(block);
            }
            let block = self.blocks.back_mut().expect("there is one with room");
            let length = self.overflow.len().min(BLOCK_BYTES);
            block.bytes.extend_from_slice(&self.overflow[..length]);
            self.overflow.advance(length);
            block.ends_a_message = self.overflow.is_empty();
        }
        // An empty slice still holds on to its buffer, and to that buffer's permit.
        self.overflow = Bytes::new();
    }

    fn new_block(&self, call: &Call) -> Option<Block> {
        let (capacity, spare_memory) = if self.blocks.is_empty() {
            (0, None)
        } else if call.method.streams_requests && self.blocks.len() < MAX_BLOCKS {
            (
                BLOCK_BYTES,
                Some(call.budget.spare(BLOCK_BYTES, &call.activity)?),
            )
        } else {
            return None;
        };
        Some(Block {
            bytes: BytesMut::with_capacity(capacity),
            ends_a_message: false,
            _spare_memory: spare_memory,
        })
    }
}
