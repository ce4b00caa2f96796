//! The cells of an encoded `Row`: counting them, and unpacking them into a flat buffer.
//!
//! Cells are zigzag varints, packed into runs or one to a field. A varint's last byte is its only
//! one below 0x80, so one vector comparison finds the ends of many. Cells from -8192 to 8191 take
//! one byte or two, and a grid of only those is unpacked a vector at a time, to 16 bits a cell.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x32, u16x8};

use super::fields::{Fields, Value};
use crate::wire::Error;

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub cells: usize,
    /// Whether some cell takes more than two bytes.
    pub wide: bool,
}

/// Checks a row's encoding, and counts its cells.
pub fn count(row: &[u8]) -> Result<Count, Error> {
    let mut count = Count::default();
    let mut fields = Fields::of("Row", row);
    while let Some(field) = fields.next()? {
        let more = match field {
            (1, Value::Bytes(run)) => dispatch!(Level::new(), simd => count_run(simd, run))?,
            (1, Value::Varint(zigzag)) => Count {
                cells: 1,
                wide: zigzag >> 14 != 0,
            },
            (1, _) => return Err(fields.wrong_type()),
            _ => continue,
        };
        count.cells += more.cells;
        count.wide |= more.wide;
    }
    Ok(count)
}

/// Writes the cells of a row that [`count`] has passed, and returns how many there were.
/// `SIZE` is 4, or 2 if no cell is wide.
pub fn unpack<const SIZE: usize>(row: &[u8], cells: &mut [[u8; SIZE]]) -> Result<usize, Error> {
    let mut filled = 0;
    let mut fields = Fields::of("Row", row);
    while let Some(field) = fields.next()? {
        match field {
            (1, Value::Bytes(mut run)) => {
                if SIZE == 2 && cfg!(target_endian = "little") && run.len() >= 16 {
                    let room = cells[filled..].as_flattened_mut();
                    filled += dispatch!(Level::new(), simd => unpack_short(simd, &mut run, room));
                }
                let mut varints = Fields::of("Row", run);
                while varints.bytes_left() > 0 {
                    cells[filled] = unzigzag(varints.varint()?);
                    filled += 1;
                }
            }
            (1, Value::Varint(zigzag)) => {
                cells[filled] = unzigzag(zigzag);
                filled += 1;
            }
            _ => {}
        }
    }
    Ok(filled)
}

#[inline(always)]
fn count_run<S: Simd>(simd: S, run: &[u8]) -> Result<Count, Error> {
    let (mut cells, mut window, mut any_two, mut any_eight) = (run.len(), 0, 0, 0);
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
    note(match run.last_chunk::<32>() {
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

/// Takes varints of one or two bytes from `run`, all but the last few, and returns how many.
#[inline(always)]
fn unpack_short<S: Simd>(simd: S, run: &mut &[u8], cells: &mut [u8]) -> usize {
    let (mut rest, mut filled, mut starts_first) = (*run, 0, 1);
    let zero = u16x8::splat(simd, 0);
    // Each turn takes the varints that start in eight bytes. It stores eight cells, for which
    // there is room, since sixteen bytes start at least eight.
    while let Some(block) = rest.first_chunk::<16>() {
        let bytes = u8x16::from_slice(simd, block);
        let starts = !bytes.simd_ge(0x80).to_bitmask() << 1 | starts_first;
        let shuffle = u8x16::from_slice(simd, &PAIRS_AT[usize::from(starts as u8)]);
        let pairs = u16x8::from_bytes(bytes.swizzle_dyn_within_blocks(shuffle));
        let second = (pairs & 0x80).simd_gt(0).select(pairs >> 1 & 0x3f80, zero);
        let zigzag = pairs & 0x7f | second;
        let values = zigzag >> 1 ^ (zero - (zigzag & 1));
        values
            .to_bytes()
            .store_slice(&mut cells[2 * filled..][..16]);
        filled += (starts as u8).count_ones() as usize;
        (rest, starts_first) = (&rest[8..], starts >> 8 & 1);
    }
    *run = &rest[usize::from(starts_first == 0)..];
    filled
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
