//! Parquet's encoding of levels and dictionary indexes: runs that either repeat one number or pack
//! several. Left to the library, these two take most of a job's time.

use bytes::Bytes;

/// The widest numbers of which four fit in a word that starts at any bit of a byte.
pub const MAX_WIDTH: usize = 14;

/// The repetition levels of a grid's first place, and of one that goes on with its row.
const NEW_GRID: u64 = 0;
const SAME_ROW: u64 = 2;
/// A word that has `SAME_ROW` in every two bits.
const SAME_ROWS: u64 = u64::MAX / 3 * SAME_ROW;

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

    /// Reads up to `most` repetition levels, and adds each place to its row in `rows`. It stops
    /// before the first place of the next grid, and gives the number of places that it has read.
    pub fn count_rows(&mut self, rows: &mut Vec<u32>, most: usize) -> Option<usize> {
        let mut places = 0;
        while places < most {
            self.find_run()?;
            let word = word_at(&self.bytes, self.bit);
            let level = word & 3;
            if level == NEW_GRID && !rows.is_empty() {
                break;
            }
            // This place, and those after it that go on with its row.
            let count = if self.step > 0 {
                1 + ((word >> 2) ^ SAME_ROWS).trailing_zeros().min(54) as usize / 2
            } else if level == SAME_ROW {
                self.left
            } else {
                1
            };
            let count = count.min(self.left).min(most - places);
            match rows.last_mut() {
                Some(row) if level == SAME_ROW => *row += count as u32,
                _ => rows.push(count as u32),
            }
            self.skip(count);
            places += count;
        }
        Some(places)
    }

    /// Fills `cells` with what the next numbers stand for in `dictionary`.
    pub fn look_up(&mut self, dictionary: &[i32], mut cells: &mut [i32]) -> Option<()> {
        while !cells.is_empty() {
            self.find_run()?;
            let run = cells.split_off_mut(..self.left.min(cells.len()))?;
            // These are copies, so that they stay in registers.
            let bytes = &self.bytes[..];
            let mask = (1 << self.width) - 1;
            let step = self.step;
            let mut bit = self.bit;
            let mut fill = |cells: &mut [i32]| {
                let mut word = word_at(bytes, bit);
                bit += 4 * step;
                for cell in cells {
                    *cell = *dictionary.get(word as usize & mask)?;
                    word >>= step;
                }
                Some(())
            };
            let (fours, rest) = run.as_chunks_mut::<4>();
            for four in fours {
                fill(four)?;
            }
            fill(rest)?;
            self.skip(run.len());
        }
        Some(())
    }

    fn skip(&mut self, count: usize) {
        self.bit += count * self.step;
        self.left -= count;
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
}

/// The 57 bits or more from this one on, with zeros past the end.
#[inline(always)]
fn word_at(bytes: &[u8], bit: usize) -> u64 {
    let start = bit / 8;
    let word = match bytes.get(start..start + 8) {
        Some(word) => word.try_into().expect("it has eight bytes"),
        None => padded(&bytes[start..]),
    };
    u64::from_le_bytes(word) >> (bit % 8)
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 8] {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    word
}

/// Takes an unsigned LEB128 number of up to five bytes.
#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(*byte));
    }
    let last = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let number = bytes.split_off(..=last)?;
    Some(
        number
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7F)),
    )
}
