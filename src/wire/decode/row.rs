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

/// Checks the encoding of the rows that follow each other from `start` in a grid, and counts their
/// cells. Gives the offset at which they end.
#[inline(always)]
pub fn count(grid: &[u8], start: usize, mut found: impl FnMut(Count)) -> Result<usize, Error> {
    dispatch!(Level::new(), simd => {
        let mut fields = Fields::of("Grid", &grid[start..]);
        loop {
            if let Some(run) = take_short_row(&mut fields, grid) {
                found(count_run(simd, grid, run)?);
                continue;
            }
            let Some(mut row) = Row::take(&mut fields, grid)? else {
                return Ok(grid.len() - fields.bytes_left());
            };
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
    })
}

/// Writes the cells of a grid that [`count`] has passed, and returns how many there were.
/// `SIZE` is 4, or 2 if no cell is wide.
#[inline(always)]
pub fn unpack<const SIZE: usize>(grid: &[u8], room: &mut [[u8; SIZE]]) -> Result<usize, Error> {
    dispatch!(Level::new(), simd => {
        let mut filled = 0;
        let mut fields = Fields::of("Grid", grid);
        while fields.bytes_left() > 0 {
            if let Some(run) = take_short_row(&mut fields, grid) {
                filled += unpack_run(simd, grid, run, &mut room[filled..])?;
                continue;
            }
            let Some(mut row) = Row::take(&mut fields, grid)? else {
                fields.next()?;
                continue;
            };
            while let Some(cells) = row.next()? {
                match cells {
                    Cells::Run(run) => filled += unpack_run(simd, grid, run, &mut room[filled..])?,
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

/// Takes a short row as every encoder writes it, and gives the place of its one run.
#[inline(always)]
fn take_short_row(fields: &mut Fields<'_>, grid: &[u8]) -> Option<Range<usize>> {
    let start = grid.len() - fields.bytes_left() + 4;
    let [0x0a, row_bytes @ ..0x80, 0x0a, run_bytes, ref rest @ ..] = *fields.rest() else {
        return None;
    };
    let run_bytes = usize::from(run_bytes);
    if usize::from(row_bytes) != run_bytes + 2 {
        return None;
    }
    *fields = Fields::of("Grid", rest.get(run_bytes..)?);
    Some(start..start + run_bytes)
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
        None => {
            let first = Block::at(simd, grid, place.start).goes_on();
            let second = Block::at(simd, grid, place.start + 16).goes_on();
            (first | second << 16) & ((1 << run.len()) - 1)
        }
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

/// Returns how many cells the run had.
#[inline(always)]
fn unpack_run<S: Simd, const SIZE: usize>(
    simd: S,
    grid: &[u8],
    run: Range<usize>,
    room: &mut [[u8; SIZE]],
) -> Result<usize, Error> {
    if SIZE == 2 && cfg!(target_endian = "little") {
        return Ok(unpack_short(simd, grid, run, room.as_flattened_mut()));
    }
    let mut filled = 0;
    let mut varints = Fields::of("Row", &grid[run]);
    while varints.bytes_left() > 0 {
        room[filled] = unzigzag(varints.varint()?);
        filled += 1;
    }
    Ok(filled)
}

/// Unpacks a run of varints of one or two bytes, and returns how many there were.
#[inline(always)]
fn unpack_short<S: Simd>(simd: S, grid: &[u8], run: Range<usize>, cells: &mut [u8]) -> usize {
    let mut filled = 0;
    let mut starts_first = 1;
    let mut rest = &grid[run.clone()];
    while let Some(block) = rest.first_chunk::<16>() {
        let block = Block {
            bytes: u8x16::from_slice(simd, block),
            early: 0,
        };
        filled += unpack_eight(block, u8::MAX, &mut starts_first, &mut cells[2 * filled..]);
        rest = &rest[8..];
    }
    let mut start = run.end - rest.len();
    while start < run.end {
        let mask = u8::MAX >> 8usize.saturating_sub(run.end - start);
        let block = Block::at(simd, grid, start);
        filled += unpack_eight(block, mask, &mut starts_first, &mut cells[2 * filled..]);
        start += 8;
    }
    filled
}

/// Unpacks the varints that start in the first eight bytes of a block, at the places in `mask`, and
/// returns how many. It always stores eight cells, and the next turn writes over those too many.
/// `starts_first` is 1 if a varint starts at the first byte, and is set for the next block.
#[inline(always)]
fn unpack_eight<S: Simd>(
    block: Block<S>,
    mask: u8,
    starts_first: &mut u64,
    cells: &mut [u8],
) -> usize {
    let simd = block.bytes.simd;
    let all_starts = !block.goes_on() << 1 | *starts_first;
    *starts_first = all_starts >> 8 & 1;
    let starts = all_starts as u8 & mask;

    let shuffle = u8x16::from_slice(simd, &PAIRS_AT[usize::from(starts)]) + block.early;
    let pairs = u16x8::from_bytes(block.bytes.swizzle_dyn_within_blocks(shuffle));
    let zero = u16x8::splat(simd, 0);
    let second = (pairs & 0x80).simd_gt(0).select(pairs >> 1 & 0x3f80, zero);
    let zigzag = pairs & 0x7f | second;
    let values = zigzag >> 1 ^ (zero - (zigzag & 1));
    values.to_bytes().store_slice(&mut cells[..16]);
    starts.count_ones() as usize
}

/// Up to sixteen bytes from some place in a grid.
#[derive(Clone, Copy)]
struct Block<S: Simd> {
    bytes: u8x16<S>,
    /// Near the grid's end the load starts early, so this many bytes come before the block's own.
    early: u8,
}

impl<S: Simd> Block<S> {
    #[inline(always)]
    fn at(simd: S, grid: &[u8], start: usize) -> Self {
        let load_start = start.min(grid.len().saturating_sub(16));
        let bytes = match grid[load_start..].first_chunk::<16>() {
            Some(bytes) => u8x16::from_slice(simd, bytes),
            None => u8x16::from_slice(simd, &padded(grid)),
        };
        Self {
            bytes,
            early: (start - load_start) as u8,
        }
    }

    /// A bit for each byte, which is set where a varint goes on.
    #[inline(always)]
    fn goes_on(self) -> u64 {
        self.bytes.simd_ge(0x80).to_bitmask() >> self.early
    }
}

/// A grid of under sixteen bytes, with zeros after it.
#[cold]
fn padded(grid: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..grid.len()].copy_from_slice(grid);
    bytes
}

/// For each set of places among eight bytes, the shuffle that lines up the two bytes at each.
static PAIRS_AT: [[u8; 16]; 256] = {
    let mut shuffles = [[0; 16]; 256];
    let mut places = 0;
    while places < 256 {
        let mut left = places;
        let mut lane = 0;
        while left != 0 {
            let place = usize::trailing_zeros(left) as u8;
            shuffles[places][2 * lane] = place;
            shuffles[places][2 * lane + 1] = place + 1;
            left &= left - 1;
            lane += 1;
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
