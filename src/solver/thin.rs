//! Grids with a side too short to fill a wavefront.
//!
//! Down and right are alike to the knight, so such a grid is a few *lines* along its long side,
//! whichever that is. The rolling row lies across them, and stays in registers.
//!
//! A long line can still be shared among lanes, a segment each. A step shifts the debt that comes
//! to it and clamps it, and so does any run of steps. A first pass finds each segment's shift and
//! clamp, which tell what debt comes into each segment, and a second pass fills in the rest.

use fearless_simd::{i64x2, prelude::*};

use super::Grid;
use super::grid::decode;
use super::lanes::{Lane, MAX_LANES, VECTORS, fits_32_bits, step};
use super::tiles::{Spacing, for_each_tile};

/// The most lines in a thin grid.
const THIN: usize = 4;

/// The rooms of a line that one lane takes at a time.
const SEGMENT: usize = 32;

/// A grid seen as lines. Each is `length` rooms long, and the way out is after the last.
#[derive(Clone, Copy)]
struct Lines<'a> {
    bytes: &'a [u8],
    count: usize,
    length: usize,
    /// Whether the lines are columns, whose cells alternate in memory.
    tall: bool,
}

#[inline]
pub(super) fn is_thin(grid: Grid<'_>) -> bool {
    grid.rows().min(grid.cols()) <= THIN
}

/// Solves a grid that [`is_thin`], without allocating.
#[inline(always)]
pub(super) fn solve<S: Simd, V: SimdInt<S, Element = i32>, const SIZE: usize>(
    simd: S,
    grid: Grid<'_>,
) -> i64 {
    let (rows, cols) = (grid.rows(), grid.cols());
    let count = rows.min(cols);
    let length = rows.max(cols);
    let lines = Lines {
        bytes: grid.bytes(),
        count,
        length,
        tall: cols < rows,
    };

    // The rooms that do not make a whole stretch are rolled, and there is always at least one.
    let stretch = VECTORS * V::LEN * SEGMENT;
    let stretches = (length - 1) / stretch;
    if stretches > 0 {
        let debts = roll::<S, SIZE>(simd, lines, stretches * stretch);
        let shared = simd.vectorize(
            #[inline(always)]
            || match if lines.tall { count } else { 1 } {
                1 => scan_segments::<S, V, SIZE, 1>(simd, lines, stretches, debts),
                2 => scan_segments::<S, V, SIZE, 2>(simd, lines, stretches, debts),
                3 => scan_segments::<S, V, SIZE, 3>(simd, lines, stretches, debts),
                _ => scan_segments::<S, V, SIZE, THIN>(simd, lines, stretches, debts),
            },
        );
        if let Some(debt) = shared {
            return debt + 1;
        }
    }
    roll::<S, SIZE>(simd, lines, 0)[0] + 1
}

/// Rolls from the way out back to room `first` of each line, and returns the debts there.
///
/// Only one lane is used. The compiler turns a scalar `min` or `max` in such a loop into a
/// branch, which real grids mispredict, but leaves a vector's alone.
#[inline(always)]
fn roll<S: Simd, const SIZE: usize>(simd: S, lines: Lines<'_>, first: usize) -> [i64; THIN] {
    let cells = lines.bytes.as_chunks::<SIZE>().0;
    let (along, across) = if lines.tall {
        (lines.count, 1)
    } else {
        (1, lines.length)
    };

    let wall = i64x2::splat(simd, i64::WALL);
    let mut debts = [wall; THIN];
    let mut way_out = i64x2::splat(simd, 0);
    for room in (first..lines.length).rev() {
        let mut beside = std::mem::replace(&mut way_out, wall);
        // A loop of fixed length is unrolled, which is what keeps `debts` in registers.
        for line in (0..THIN).rev() {
            if line < lines.count {
                let cell = decode(cells[room * along + line * across]);
                debts[line] = step(debts[line], beside, i64x2::splat(simd, cell.into()));
                beside = debts[line];
            }
        }
    }
    debts.map(|debt| debt[0])
}

/// Carries `debts` back to the first room, through so many stretches of a segment a lane. Gives
/// up if 32-bit lanes might not be exact.
///
/// Columns come from memory all `TOGETHER`, and rows one by one. As a constant it fixes the stride
/// of every load, which saves a quarter of the time.
#[inline(always)]
fn scan_segments<
    S: Simd,
    V: SimdInt<S, Element = i32>,
    const SIZE: usize,
    const TOGETHER: usize,
>(
    simd: S,
    lines: Lines<'_>,
    stretches: usize,
    mut debts: [i64; THIN],
) -> Option<i64> {
    let wall = [V::splat(simd, i32::WALL); VECTORS];
    let rooms = VECTORS * V::LEN * SEGMENT;
    let mut cells = [wall; SEGMENT * THIN];

    for stretch in (0..stretches).rev() {
        let highest = debts[..lines.count]
            .iter()
            .fold(0, |most, &debt| debt.max(most));
        let mut beside = [wall; SEGMENT];
        for first_line in (0..lines.count).step_by(TOGETHER).rev() {
            let first = (first_line * lines.length + stretch * rooms * TOGETHER) * SIZE;
            let (next, bytes) = lines.bytes[..first + rooms * TOGETHER * SIZE].split_at(first);
            if !fits_32_bits::<SIZE>(highest, rooms + THIN + SEGMENT, bytes) {
                return None;
            }
            for_each_tile::<S, V, SIZE>(
                simd,
                bytes,
                Spacing {
                    idle: 0,
                    stride: SEGMENT * TOGETHER,
                    len: SEGMENT * TOGETHER,
                },
                next,
                #[inline(always)]
                |tile| {
                    let kept = &mut cells[tile.place..][..tile.steps];
                    tile.for_each_step(|offset, step| kept[offset] = step);
                },
            );
            for nth in (0..TOGETHER).rev() {
                let debt = &mut debts[first_line + nth];
                let cell = |room: usize| cells[room * TOGETHER + nth];
                let incoming;
                (*debt, incoming) = cross_segments(simd, *debt as i32, &beside, cell);
                // No line waits for the first.
                if first_line + nth > 0 {
                    fill_segments(incoming, &mut beside, cell);
                }
            }
        }
    }
    Some(debts[0])
}

/// Carries `debt` back through one segment a lane, `beside` the debts of the next line. Returns it,
/// and the debt that comes into each segment.
#[inline(always)]
fn cross_segments<S: Simd, V: SimdInt<S, Element = i32>>(
    simd: S,
    mut debt: i32,
    beside: &[[V; VECTORS]; SEGMENT],
    cell: impl Fn(usize) -> [V; VECTORS],
) -> (i64, [V; VECTORS]) {
    // What comes of the lowest debt and of the highest are the bounds of the clamp.
    let [mut gain, mut low, mut high] = [0, 0, i32::WALL].map(|all| [V::splat(simd, all); VECTORS]);
    for (room, beside) in beside.iter().enumerate().rev() {
        let cells = cell(room);
        for n in 0..VECTORS {
            gain[n] += cells[n];
            low[n] = step(beside[n], low[n], cells[n]);
            high[n] = step(beside[n], high[n], cells[n]);
        }
    }

    let mut incoming = [[0; MAX_LANES / VECTORS]; VECTORS];
    for lane in (0..V::LEN).rev() {
        for n in (0..VECTORS).rev() {
            incoming[n][lane] = debt;
            debt = (debt - gain[n][lane]).max(low[n][lane]).min(high[n][lane]);
        }
    }
    (
        debt.into(),
        incoming.map(|debts| V::from_slice(simd, &debts[..V::LEN])),
    )
}

/// Turns `beside` into the debts of this line, from those that come into its segments.
#[inline(always)]
fn fill_segments<S: Simd, V: SimdInt<S, Element = i32>>(
    mut front: [V; VECTORS],
    beside: &mut [[V; VECTORS]; SEGMENT],
    cell: impl Fn(usize) -> [V; VECTORS],
) {
    for (room, beside) in beside.iter_mut().enumerate().rev() {
        let cells = cell(room);
        for n in 0..VECTORS {
            front[n] = step(beside[n], front[n], cells[n]);
        }
        *beside = front;
    }
}
