//! Parquet's encoding of levels and dictionary indexes: runs that either repeat one number or pack
//! several. Left to the library, these two take most of a job's time.

use bytes::Bytes;

/// The widest numbers of which four fit in a word that starts at any bit of a byte.
pub const MAX_WIDTH: usize = 14;

/// Its methods give nothing if the data is damaged.
#[derive(Default)]
pub struct Hybrid {
    bytes: Bytes,
    /// The bits in a number.
    width: usize,
    /// The offset of the next run's header.
    next_run: usize,
    /// The bit at which the next number starts.
    bit: usize,
    /// The bits from one number of this run to the next, which is 0 if it repeats one.
    step: usize,
    /// The numbers left in this run.
    left: usize,
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: usize) -> Self {
        Self {
            bytes,
            width,
            ..Self::default()
        }
    }

    /// The next number of two bits, and how many times in a row it is sure to come.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<(u8, usize)> {
        self.find_run()?;
        let word = self.word();
        let alike = 1 + (word ^ word >> 2).trailing_zeros().min(54) as usize / 2;
        let count = if self.step == 0 {
            self.left
        } else {
            alike.min(self.left)
        };
        Some((word as u8 & 3, count))
    }

    /// Passes numbers that `peek` has counted.
    pub fn skip(&mut self, count: usize) {
        self.bit += count * self.step;
        self.left -= count;
    }

    /// Fills `cells` with what the next numbers stand for in `dictionary`.
    pub fn look_up(&mut self, dictionary: &[i32], mut cells: &mut [i32]) -> Option<()> {
        while !cells.is_empty() {
            self.find_run()?;
            let (fours, rest) = cells
                .split_off_mut(..self.left.min(cells.len()))?
                .as_chunks_mut();
            fours
                .iter_mut()
                .try_for_each(|four: &mut [_; 4]| self.fill(dictionary, four))?;
            self.fill(dictionary, rest)?;
        }
        Some(())
    }

    #[inline(always)]
    fn fill(&mut self, dictionary: &[i32], cells: &mut [i32]) -> Option<()> {
        let mut word = self.word();
        self.skip(cells.len());
        for cell in cells {
            *cell = *dictionary.get(word as usize & ((1 << self.width) - 1))?;
            word >>= self.step;
        }
        Some(())
    }

    #[inline(always)]
    fn find_run(&mut self) -> Option<()> {
        while self.left == 0 {
            let mut rest = self.bytes.get(self.next_run..)?;
            let header = varint(&mut rest)? as usize;
            let start = self.bytes.len() - rest.len();
            let length = header >> 1;
            let is_packed = header & 1 == 1;
            let bytes = if is_packed {
                self.step = self.width;
                self.left = 8 * length;
                self.width * length
            } else {
                self.step = 0;
                self.left = length;
                self.width.div_ceil(8)
            };
            // Some writers leave out the padding of the last run.
            if bytes > rest.len() {
                self.left = (8 * rest.len()).checked_div(self.step).unwrap_or(0);
            }
            self.bit = 8 * start;
            self.next_run = start + bytes;
        }
        Some(())
    }

    /// The next 57 bits or more, with zeros past the end.
    #[inline(always)]
    fn word(&self) -> u64 {
        let rest = &self.bytes[self.bit / 8..];
        let padded = || {
            rest.iter()
                .rev()
                .fold(0, |word, &byte| word << 8 | u64::from(byte))
        };
        rest.first_chunk()
            .map_or_else(padded, |&word| u64::from_le_bytes(word))
            >> (self.bit % 8)
    }
}

/// Takes an unsigned LEB128 number of up to five bytes.
#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let number = bytes.split_off(..=last)?;
    Some(
        number
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7F)),
    )
}
