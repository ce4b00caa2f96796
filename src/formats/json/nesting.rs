//! Where a value ends, going by its brackets and strings alone. A value with a bad cell in it, such
//! as the `NaN` that Python writes, still has a clear end.

use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed, quote};

const MAX_DEPTH: u32 = 64;

#[derive(Default)]
pub struct Nesting {
    /// How many bytes have been scanned.
    length: usize,
    depth: u32,
    /// One bit for each open bracket, the innermost lowest, set for `{`.
    braces: u64,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that is not white space.
    last: u8,
    /// A line has ended just after a value, so no other value may come next.
    needs_mark: bool,
}

impl Nesting {
    /// Takes the next bytes of one value, and gives its length once they hold its end or a fault.
    pub fn scan(&mut self, bytes: &[u8]) -> Option<Parsed<usize>> {
        for (at, &byte) in (self.length..).zip(bytes) {
            if let Some(end) = self.step(at, byte) {
                return Some(end);
            }
        }
        self.length += bytes.len();
        None
    }

    #[inline]
    fn step(&mut self, at: usize, byte: u8) -> Option<Parsed<usize>> {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            let is_cut = byte == b'\n';
            return is_cut.then(|| Err(ErrorAtOffset::malformed(at, "the line ends in a string")));
        }
        match byte {
            // Nearly every byte belongs to a cell or its separator.
            b','..=b'9' if self.depth > 0 && !self.needs_mark => {}
            b',' | b']' | b'}' | b'\n' if self.depth == 0 => return Some(Ok(at)),
            b' ' | b'\t' => return None,
            b'\n' => {
                self.needs_mark = !b",:[{".contains(&self.last);
                return None;
            }
            _ if self.needs_mark && !b",:]}".contains(&byte) => return Some(unexpected(at, byte)),
            b'"' => self.in_string = true,
            b'[' | b'{' if self.depth == MAX_DEPTH => {
                let message = format!("brackets nest deeper than the limit of {MAX_DEPTH}");
                return Some(Err(ErrorAtOffset::new(LimitExceeded, at, message)));
            }
            b'[' | b'{' => {
                self.braces = self.braces << 1 | u64::from(byte == b'{');
                self.depth += 1;
            }
            b']' | b'}' if (self.braces & 1 == 1) != (byte == b'}') => {
                return Some(unexpected(at, byte));
            }
            b']' | b'}' if self.depth == 1 => return Some(Ok(at + 1)),
            b']' | b'}' => {
                self.braces >>= 1;
                self.depth -= 1;
            }
            _ => {}
        }
        self.last = byte;
        self.needs_mark = false;
        None
    }
}

#[cold]
fn unexpected(at: usize, byte: u8) -> Parsed<usize> {
    let message = format!(
        "expected `,` or the end of an open bracket, found {}",
        quote([byte])
    );
    Err(ErrorAtOffset::malformed(at, message))
}

/// The length of the value that `bytes` start with, if they hold its end.
pub fn measure(bytes: &[u8]) -> Option<Parsed<usize>> {
    Nesting::default().scan(bytes)
}
