//! Following the brackets and strings of JSON that need not be valid.

pub const MAX_DEPTH: u32 = 64;

/// Why a scan stopped at a byte.
#[derive(Clone, Copy, Default)]
pub enum ScanEnd {
    /// The byte is the value's last.
    #[default]
    Closed,
    /// The byte is the first after the value.
    Beyond,
    /// The byte ends a line inside the value. The scan can go on after it.
    LineEnd,
    /// The byte opens one bracket too many.
    TooDeep,
}

#[derive(Default)]
pub struct Nesting {
    pub stop: ScanEnd,
    depth: u32,
    /// One bit for each open bracket, the innermost lowest, set for `{`.
    braces: u64,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Takes the next bytes of one value, and gives the offset of the first that stops it.
    pub fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        let (at, stop) = bytes
            .iter()
            .enumerate()
            .find_map(|(at, &b)| Some((at, self.step(b)?)))?;
        self.stop = stop;
        Some(at)
    }

    /// The length of the value that `bytes` start with, and what ended it.
    pub fn measure(bytes: &[u8]) -> Option<(usize, ScanEnd)> {
        let mut nesting = Self::default();
        bytes
            .iter()
            .enumerate()
            .find_map(|(at, &byte)| match nesting.step(byte)? {
                ScanEnd::LineEnd => None,
                ScanEnd::Closed => Some((at + 1, ScanEnd::Closed)),
                stop => Some((at, stop)),
            })
    }

    #[inline]
    pub fn step(&mut self, byte: u8) -> Option<ScanEnd> {
        // No string holds a line end, so a missing quote does harm for one line at most.
        if self.in_string && byte != b'\n' {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return None;
        }
        // Nearly every byte belongs to a cell or its separator. One test passes them all.
        if self.depth > 0 && (b' '..=b'9').contains(&byte) && byte != b'"' {
            return None;
        }
        match byte {
            b',' | b']' | b'\n' if self.depth == 0 => return Some(ScanEnd::Beyond),
            b'\n' => {
                (self.in_string, self.escaped) = (false, false);
                return Some(ScanEnd::LineEnd);
            }
            b'"' => self.in_string = true,
            b'[' | b'{' if self.depth == MAX_DEPTH => return Some(ScanEnd::TooDeep),
            b'[' | b'{' => {
                self.braces = self.braces << 1 | u64::from(byte == b'{');
                self.depth += 1;
            }
            // An object's end outranks a `]` too many or too few inside it.
            b']' if self.braces & 1 == 0 => return self.close(1),
            b'}' if self.braces != 0 => return self.close(self.braces.trailing_zeros() + 1),
            _ => {}
        }
        None
    }

    fn close(&mut self, brackets: u32) -> Option<ScanEnd> {
        self.braces = self.braces.unbounded_shr(brackets);
        self.depth -= brackets;
        (self.depth == 0).then_some(ScanEnd::Closed)
    }
}
