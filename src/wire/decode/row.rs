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

/// Checks the encoding of the rows that come next among a grid's `fields`, and counts their cells.
/// Gives the fields after them.
pub fn count<'a>(
    grid: &[u8],
    mut fields: Fields<'a>,
    mut found: impl FnMut(Count),
) -> Result<Fields<'a>, Error> {
    dispatch!(Level::new(), simd => {
        while let Some(mut row) = Row::take(&mut fields, grid)? {
            let mut count = Count::default();
            while let Some(cells) = row.next()? {
                let more = match cells {
                    Cells::Run(run) => count_run(simd, grid, run)?,
                    Cells::One { zigzag } => Count { cells: 1, wide: zigzag >> 14 != 0 },
                };
                count.cells += more.cells;
                count.wide |= more.wide;
            }
            found(count);
        }
        Ok(fields)
    })
}

/// Writes the cells of a grid that [`count`] has passed, and returns how many there were.
/// `SIZE` is 4, or 2 if no cell is wide.
pub fn unpack<const SIZE: usize>(grid: &[u8], room: &mut [[u8; SIZE]]) -> Result<usize, Error> {
    dispatch!(Level::new(), simd => {
        let mut filled = 0;
        let mut fields = Fields::of("Grid", grid);
        while fields.bytes_left() > 0 {
            let Some(mut row) = Row::take(&mut fields, grid)? else {
                fields.next()?;
                continue;
            };
            while let Some(cells) = row.next()? {
                match cells {
                    Cells::Run(run) if SIZE == 2 && cfg!(target_endian = "little") => {
                        let room = room[filled..].as_flattened_mut();
                        filled += unpack_short(simd, grid, run, room);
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
    /// Takes the next of the `fields` that are left of `grid`, if it is a row.
    #[inline(always)]
    fn take(fields: &mut Fields<'a>, grid: &[u8]) -> Result<Option<Self>, Error> {
        let mut after = *fields;
        let Some((1, Value::Bytes(row))) = after.next()? else {
            return Ok(None);
        };
        *fields = after;
        Ok(Some(Self {
            fields: Fields::of("Row", row),
            end: grid.len() - after.bytes_left(),
        }))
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

#[inline(always)]
fn count_run<S: Simd>(simd: S, grid: &[u8], place: Range<usize>) -> Result<Count, Error> {
    let run = &grid[place.clone()];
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
    note(match grid[..place.end].last_chunk::<32>() {
        Some(last) => u8x32::from_slice(simd, last).simd_ge(0x80).to_bitmask() >> (32 - tail.len()),
        // The run lies within the grid's first 32 bytes.
        None if run.len() <= 16 && !run.is_empty() => {
            let block = u8x16::from_slice(simd, &block_at(grid, place.start));
            block.simd_ge(0x80).to_bitmask() & ((1 << run.len()) - 1)
        }
        None => run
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

/// Unpacks a run of varints of one or two bytes, and returns how many there were.
#[inline(always)]
fn unpack_short<S: Simd>(simd: S, grid: &[u8], run: Range<usize>, cells: &mut [u8]) -> usize {
    let mut filled = 0;
    let mut starts_first = 1;
    let mut rest = &grid[run.clone()];
    while let Some(block) = rest.first_chunk() {
        filled += unpack_eight(
            simd,
            block,
            u8::MAX,
            &mut starts_first,
            &mut cells[2 * filled..],
        );
        rest = &rest[8..];
    }
    let mut start = run.end - rest.len();
    while start < run.end {
        let mask = u8::MAX >> 8usize.saturating_sub(run.end - start);
        let block = block_at(grid, start);
        filled += unpack_eight(
            simd,
            &block,
            mask,
            &mut starts_first,
            &mut cells[2 * filled..],
        );
        start += 8;
    }
    filled
}

/// Unpacks the varints that start in the first eight bytes of a block, at the places in `mask`, and
/// returns how many. It always stores eight cells, and the next turn writes over those too many.
/// `starts_first` is 1 if a varint starts at the first byte, and is set for the next block.
#[inline(always)]
fn unpack_eight<S: Simd>(
    simd: S,
    block: &[u8; 16],
    mask: u8,
    starts_first: &mut u64,
    cells: &mut [u8],
) -> usize {
    let bytes = u8x16::from_slice(simd, block);
    let all_starts = !bytes.simd_ge(0x80).to_bitmask() << 1 | *starts_first;
    *starts_first = all_starts >> 8 & 1;
    let starts = all_starts as u8 & mask;

    let shuffle = u8x16::from_slice(simd, &PAIRS_AT[usize::from(starts)]);
    let pairs = u16x8::from_bytes(bytes.swizzle_dyn_within_blocks(shuffle));
    let zero = u16x8::splat(simd, 0);
    let second = (pairs & 0x80).simd_gt(0).select(pairs >> 1 & 0x3f80, zero);
    let zigzag = pairs & 0x7f | second;
    let values = zigzag >> 1 ^ (zero - (zigzag & 1));
    values.to_bytes().store_slice(&mut cells[..16]);
    starts.count_ones() as usize
}

/// The sixteen bytes from `start` on, with zeros past the end.
#[inline(always)]
fn block_at(bytes: &[u8], start: usize) -> [u8; 16] {
    let rest = &bytes[start..];
    let word = match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(&block), _) => u128::from_le_bytes(block),
        (None, Some(&last)) => u128::from_le_bytes(last) >> (8 * (16 - rest.len())),
        (None, None) => rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u128::from(byte)),
    };
    word.to_le_bytes()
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
