//! Finds where HTTP/2 frames start in the bytes that pass through a socket (RFC 9113, section 4.1).

pub const HEADER_BYTES: usize = 9;

pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const PING: u8 = 6;

pub struct FrameStart {
    pub kind: u8,
    pub stream: u32,
    /// The first four bytes of the payload, which in RST_STREAM are the error code.
    pub word: u32,
}

#[derive(Default)]
pub struct FrameCursor {
    /// How far it is to the next frame.
    to_skip: usize,
    /// The kind of the frame that those bytes belong to. The preface has none.
    skipping: Option<u8>,
    /// As much of that frame's start as has come.
    start: [u8; HEADER_BYTES + 4],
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
        if self.filled >= HEADER_BYTES {
            return Some(self.start[3]);
        }
        self.skipping.filter(|_| self.to_skip > 0)
    }

    /// Moves through `bytes` until it has passed the start of a frame, or has used them all.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<FrameStart> {
        let skipped = self.to_skip.min(bytes.len());
        (*bytes, self.to_skip) = (&bytes[skipped..], self.to_skip - skipped);
        // The header in one step, unless it is split between reads.
        if let (0, Some((header, rest))) = (self.filled, bytes.split_first_chunk::<HEADER_BYTES>())
        {
            self.start[..HEADER_BYTES].copy_from_slice(header);
            (*bytes, self.filled) = (rest, HEADER_BYTES);
        }
        loop {
            let [a, b, c, kind, _, s, t, u, v, word @ ..] = self.start;
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            if self.filled == HEADER_BYTES + length.min(4) {
                *self = Self {
                    skipping: Some(kind),
                    ..Self::after(length - length.min(4))
                };
                let (stream, word) = (u32::from_be_bytes([s, t, u, v]), u32::from_be_bytes(word));
                return Some(FrameStart { kind, stream, word });
            }
            self.start[self.filled] = *bytes.split_off_first()?;
            self.filled += 1;
        }
    }
}
