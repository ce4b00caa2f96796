//! Finds where HTTP/2 frames start in the bytes that come from a socket (RFC 9113, section 4.1).

pub const HEADER_BYTES: usize = 9;

pub const DATA: u8 = 0;
pub const PING: u8 = 6;

pub struct FrameStart {
    pub kind: u8,
    /// The length of its payload.
    pub length: usize,
}

#[derive(Default)]
pub struct FrameCursor {
    /// How far it is to the next frame.
    to_skip: usize,
    /// The kind of the frame that those bytes belong to. The preface has none.
    skipping: Option<u8>,
    /// As much of the next frame's header as has come.
    header: [u8; HEADER_BYTES],
    filled: usize,
}

impl FrameCursor {
    pub fn after(preface_bytes: usize) -> Self {
        Self {
            to_skip: preface_bytes,
            ..Self::default()
        }
    }

    /// The kind of the frame whose header has come and whose payload has not yet ended.
    pub fn unfinished(&self) -> Option<u8> {
        self.skipping.filter(|_| self.to_skip > 0)
    }

    pub fn is_between_frames(&self) -> bool {
        self.to_skip == 0 && self.filled == 0
    }

    /// Moves through `bytes` until it has passed the header of a frame, or has used them all.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<FrameStart> {
        self.to_skip -= take(bytes, self.to_skip).len();
        let part = take(bytes, HEADER_BYTES - self.filled);
        self.header[self.filled..][..part.len()].copy_from_slice(part);
        self.filled += part.len();
        if self.filled < HEADER_BYTES {
            return None;
        }
        let [high, middle, low, kind, ..] = self.header;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        self.to_skip = length;
        self.skipping = Some(kind);
        self.filled = 0;
        Some(FrameStart { kind, length })
    }
}

/// Splits off up to `most` bytes from the front.
fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (front, rest) = bytes.split_at(most.min(bytes.len()));
    *bytes = rest;
    front
}
