//! The rows of an encoded `Grid`: counting their cells, and unpacking them into a flat buffer.
//!
//! Cells are zigzag varints, packed into runs or one to a field. A varint's last byte is its only
//! one below 0x80, so one vector comparison finds the ends of many. Cells from -8192 to 8191 take
//! one byte or two, and a grid of only those is unpacked a vector at a time, to 16 bits a cell.
//!
//! A short row is less than a vector long. So loads reach into the rows beside it, and the bytes that
//! are not its own are masked off.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x32, u16x8};

use super::fields::{Fields, Value};
use crate::wire::Error;

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub cells: usize,
    /// Whether some cell takes more than two bytes.
    pub wide: bool,
}

/// Unpacking may write this many bytes past the last cell.
pub const SLACK: usize = 16;

/// Some of a row's cells.
enum Cells {
    One {
        zigzag: u64,
    },
    /// The place of a packed run within the grid.
    Run(Range<usize>),
}

/// Checks the encoding of a grid's rows, and counts the cells of each.
pub fn count(grid: &[u8], mut found: impl FnMut(Count)) -> Result<(), Error> {
    dispatch!(Level::new(), simd => {
        let mut rows = Fields::of("Grid", grid);
        while let Some(mut row) = Row::next_in(&mut rows, grid)? {
            let mut count = Count::default();
            while let Some(cells) = row.next()? {
                let more = match cells {
                    Cells::Run(run) => count_run(simd, &grid[..run.end], run.start)?,
                    Cells::One { zigzag } => Count { cells: 1, wide: zigzag >> 14 != 0 },
                };
                count.cells += more.cells;
                count.wide |= more.wide;
            }
            found(count);
        }
        Ok(())
    })
}

/// Writes the cells of a grid that [`count`] has passed, and returns how many there were.
/// `SIZE` is 4, or 2 if no cell is wide.
pub fn unpack<const SIZE: usize>(grid: &[u8], room: &mut [[u8; SIZE]]) -> Result<usize, Error> {
    dispatch!(Level::new(), simd => {
        let mut filled = 0;
        let mut rows = Fields::of("Grid", grid);
        while let Some(mut row) = Row::next_in(&mut rows, grid)? {
            while let Some(cells) = row.next()? {
                match cells {
                    Cells::Run(run) if SIZE == 2 && cfg!(target_endian = "little") => {
                        let room = room[filled..].as_flattened_mut();
                        filled += unpack_short(simd, &grid[run.start..], run.len(), room);
                    }
                    Cells::Run(run) => {
                        let mut varints = Fields::of("Row", &grid[run]);
                        while varints.bytes_left() > 0 {
                            room[filled] = unzigzag(varints.varint()?);
                            filled += 1;
                        }
                    }
                    Cells::One { zigzag } => {
                        room[filled] = unzigzag(zigzag);
                        filled += 1;
                    }
                }
            }
        }
        Ok(filled)
    })
}

struct Row<'a> {
    fields: Fields<'a>,
    /// Where in the grid it ends.
    end: usize,
}

impl<'a> Row<'a> {
    /// The next row among the `fields` that are left of `grid`.
    #[inline(always)]
    fn next_in(fields: &mut Fields<'a>, grid: &[u8]) -> Result<Option<Self>, Error> {
        while let Some(field) = fields.next()? {
            if let (1, Value::Bytes(row)) = field {
                let end = grid.len() - fields.bytes_left();
                return Ok(Some(Self {
                    fields: Fields::of("Row", row),
                    end,
                }));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<Cells>, Error> {
        while let Some(field) = self.fields.next()? {
            match field {
                (1, Value::Bytes(run)) => {
                    let end = self.end - self.fields.bytes_left();
                    return Ok(Some(Cells::Run(end - run.len()..end)));
                }
                (1, Value::Varint(zigzag)) => return Ok(Some(Cells::One { zigzag })),
                (1, _) => return Err(self.fields.wrong_type()),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Counts the run that takes up `bytes` from `start` on.
#[inline(always)]
fn count_run<S: Simd>(simd: S, bytes: &[u8], start: usize) -> Result<Count, Error> {
    let run = &bytes[start..];
    let mut cells = run.len();
    let mut window = 0;
    let mut any_two = 0;
    let mut any_eight = 0;
    // Takes one bit for each of 32 bytes, set where a varint goes on, and looks for streaks.
    let mut note = |goes_on: u64| {
        cells -= goes_on.count_ones() as usize;
        window = goes_on << 32 | window >> 32;
        let two = window & window >> 1;
        let four = two & two >> 2;
        any_two |= two;
        any_eight |= four & four >> 4;
    };
    let (blocks, tail) = run.as_chunks::<32>();
    for block in blocks {
        note(u8x32::from_slice(simd, block).simd_ge(0x80).to_bitmask());
    }
    note(match bytes.last_chunk::<32>() {
        Some(last) => u8x32::from_slice(simd, last).simd_ge(0x80).to_bitmask() >> (32 - tail.len()),
        None => tail
            .iter()
            .rfold(0, |bits, &byte| bits << 1 | u64::from(byte >> 7)),
    });

    // Only a varint that is very long, or cut short, can be invalid.
    if any_eight != 0 || run.last() >= Some(&0x80) {
        let mut varints = Fields::of("Row", run);
        while varints.bytes_left() > 0 {
            varints.varint()?;
        }
    }
    Ok(Count {
        cells,
        wide: any_two != 0,
    })
}

/// Unpacks the varints of one or two bytes in the first `length` of `bytes`, and returns how many.
#[inline(always)]
fn unpack_short<S: Simd>(simd: S, bytes: &[u8], length: usize, cells: &mut [u8]) -> usize {
    let mut filled = 0;
    let mut starts_first = 1;
    let zero = u16x8::splat(simd, 0);
    // Each turn takes the varints that start in eight bytes. It always stores eight cells, and the
    // next turn writes over those that were too many.
    for offset in (0..length).step_by(8) {
        let bytes = u8x16::from_slice(simd, &first_block(&bytes[offset..]));
        let starts = !bytes.simd_ge(0x80).to_bitmask() << 1 | starts_first;
        starts_first = starts >> 8 & 1;
        let starts = starts & ((1 << (length - offset).min(8)) - 1);
        let shuffle = u8x16::from_slice(simd, &PAIRS_AT[usize::from(starts as u8)]);
        let pairs = u16x8::from_bytes(bytes.swizzle_dyn_within_blocks(shuffle));
        let second = (pairs & 0x80).simd_gt(0).select(pairs >> 1 & 0x3f80, zero);
        let zigzag = pairs & 0x7f | second;
        let values = zigzag >> 1 ^ (zero - (zigzag & 1));
        values
            .to_bytes()
            .store_slice(&mut cells[2 * filled..][..16]);
        filled += (starts as u8).count_ones() as usize;
    }
    filled
}

/// The first sixteen bytes, padded with zeros if there are fewer.
#[inline(always)]
fn first_block(bytes: &[u8]) -> [u8; 16] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0; 16];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    })
}

/// For each set of places among eight bytes, the shuffle that lines up the two bytes at each.
static PAIRS_AT: [[u8; 16]; 256] = {
    let (mut shuffles, mut places) = ([[0; 16]; 256], 0);
    while places < 256 {
        let (mut left, mut lane) = (places, 0);
        while left != 0 {
            let place = usize::trailing_zeros(left) as u8;
            (shuffles[places][2 * lane], shuffles[places][2 * lane + 1]) = (place, place + 1);
            (left, lane) = (left & (left - 1), lane + 1);
        }
        places += 1;
    }
    shuffles
};

/// Protobuf drops the bits that do not fit a `sint32`.
#[inline(always)]
fn unzigzag<const SIZE: usize>(zigzag: u64) -> [u8; SIZE] {
    let zigzag = zigzag as u32;
    let bytes = ((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()).to_le_bytes();
    std::array::from_fn(|nth| bytes[nth])
}
