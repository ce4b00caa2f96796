//! The rolling row, advanced by a strip of rows at a time.
//!
//! A room waits for the room to its right, so one row cannot be spread over lanes. But rooms on
//! a diagonal do not wait for each other. Give each lane one row of a strip, and let each row run
//! one column behind the row below it. Here are four lanes, and the step at which each room is
//! solved:
//!
//! ```text
//!     9 8 7 6 5 4    the top lane writes the new rolling row
//!     8 7 6 5 4 3
//!     7 6 5 4 3 2
//!     6 5 4 3 2 1    the bottom lane reads the old one
//! ```
//!
//! A lane's `right` is then its own last value, and its `down` is the last value of the lane
//! below. Rows are dealt to the vectors in turn, so the lane below is the same lane of the next
//! vector, and only the last vector needs a slide.
//!
//! Nothing in the grid depends on a lane that has left it, or on the idle lanes above a short strip.
//! A lane that has yet to enter the grid starts as a wall and steps over cells of other rows. That
//! moves a wide lane too little to matter (see [`fits`]), and 16-bit lanes are held by [`GATES`].

use fearless_simd::prelude::*;

use super::Grid;
use super::lanes::{Lane, MAX_LANES, VECTORS, fits_32_bits, lane, step};
use super::route::{DirectionBits, WORD};
use super::tiles::{Spacing, for_each_tile};

/// The slots on either side of the rolling row, for lanes that are outside the grid.
pub(super) const MARGIN: usize = MAX_LANES;

/// For each step from the first, the highest value in the lanes of a vector that have entered the
/// grid, and the lowest in the others. Taking the minimum with it turns the cell of a waiting lane
/// into a harm that keeps it a wall, and hides that wall from the check for overflow.
static GATES: [[i16; MAX_LANES / VECTORS]; 2 * MAX_LANES] = {
    let mut gates = [[i16::MIN; MAX_LANES / VECTORS]; 2 * MAX_LANES];
    let mut step = 1;
    while step < gates.len() {
        gates[step] = gates[step - 1];
        gates[step][MAX_LANES.saturating_sub(step) / VECTORS] = i16::MAX;
        step += 1;
    }
    gates
};

/// Makes `row`, which has its margins, the row below a grid: a wall with one way out.
pub(super) fn open_exit<L: Lane>(row: &mut [L]) {
    row[row.len() - MARGIN - 1] = L::ZERO;
}

/// Rolls `row` up through `band`, for as long as its lanes are exact. Returns how many
/// rows at the top of the band are left.
///
/// Lanes that saturate spoil the row before they find out. With a `spare` row to copy it to, the last
/// good one is put back.
#[inline(always)]
pub(super) fn solve_band<S: Simd, V: SimdInt<S, Element: Lane>, const SIZE: usize>(
    simd: S,
    row: &mut [V::Element],
    mut spare: Option<&mut [V::Element]>,
    band: Grid<'_>,
    mut bits: Option<&mut DirectionBits>,
) -> usize {
    let row = &mut row[..band.cols() + 2 * MARGIN];
    let mut left = band.rows();
    while left > 0 {
        let top = left.saturating_sub(VECTORS * V::LEN);
        let strip = band.band(top..left);
        let above = &band.bytes()[..top * band.cols() * SIZE];
        // Nothing is wider than 64 bits, so those lanes are checked before a band is accepted.
        if size_of::<V::Element>() == size_of::<i32>() && !fits::<_, SIZE>(row, strip) {
            break;
        }
        if let Some(spare) = &mut spare {
            spare.copy_from_slice(row);
        }
        let is_exact = match &mut bits {
            None => simd.vectorize(
                #[inline(always)]
                || solve_strip::<S, V, SIZE>(simd, row, strip, above, None),
            ),
            Some(bits) => simd.vectorize(
                #[inline(always)]
                || solve_strip::<S, V, SIZE>(simd, row, strip, above, Some(bits)),
            ),
        };
        if !is_exact {
            if let Some(spare) = spare {
                row.copy_from_slice(spare);
            }
            if let Some(bits) = bits {
                bits.remove_strip();
            }
            break;
        }
        left = top;
    }
    left
}

/// Whether every debt in `strip` is sure to be lower than every lane that stands for a wall.
///
/// The knight can always walk straight down to the rolling row, so a debt exceeds that row's
/// highest by at most one cell for each row of the strip. In the grid's bottom strip he may have
/// to walk its width as well. A wall sinks by at most one cell a row before its lane enters.
#[inline(always)]
fn fits<L: Lane, const SIZE: usize>(row: &[L], strip: Grid<'_>) -> bool {
    let highest = row[MARGIN..][..strip.cols()]
        .iter()
        .fold(0.into(), |a: L, &b| a.max(b));
    let (debt, walk) = if highest == L::WALL {
        (0, strip.cols())
    } else {
        (highest.into(), 0)
    };
    fits_32_bits::<SIZE>(debt, walk + 2 * strip.rows(), strip.bytes())
}

/// Rolls `row` up through a strip of at most one row a lane. The cells `above` it come next.
/// Returns false if a lane has saturated.
///
/// Steps count down by `place`, the column of the top row; row `n` is then at `place - n`.
#[inline(always)]
fn solve_strip<S: Simd, V: SimdInt<S, Element: Lane>, const SIZE: usize>(
    simd: S,
    row: &mut [V::Element],
    strip: Grid<'_>,
    above: &[u8],
    mut bits: Option<&mut DirectionBits>,
) -> bool {
    // The clamp changes nothing, but spares bounds checks.
    let height = strip.rows().clamp(1, VECTORS * V::LEN);
    let idle = VECTORS * V::LEN - height;

    let zero = V::splat(simd, 0.into());
    let mut front = [V::splat(simd, V::Element::WALL); VECTORS];
    // The choices of each lane's latest steps, newest in the lowest bit.
    let mut went_down = [zero; VECTORS];
    let mut highest = zero;
    let places = strip.cols() + height - 1;

    for_each_tile::<S, V, SIZE>(
        simd,
        strip.bytes(),
        Spacing {
            idle,
            stride: strip.cols() - 1,
            len: places,
        },
        above,
        #[inline(always)]
        |tile| {
            let window = &mut row[tile.place..][..MARGIN + tile.steps];
            let gates = &GATES[(places - tile.place - tile.steps).min(MAX_LANES)..][..=tile.steps];
            tile.for_each_step(
                #[inline(always)]
                |offset, cells| {
                    let below = window[MARGIN + offset + 1 - height];
                    let last = front;
                    for n in 0..VECTORS {
                        let down = if n + 1 < VECTORS {
                            last[n + 1]
                        } else {
                            last[0].slide::<1>(below)
                        };
                        if V::Element::SATURATES {
                            // The last vector is a step ahead of the first.
                            let gate = &gates[tile.steps - 1 - offset + n];
                            let gate = bytemuck::cast_slice(&gate[gate.len() - V::LEN..]);
                            let gate = V::from_slice(simd, gate);
                            front[n] = step(down, last[n], cells[n].min(gate));
                            highest = highest.max(front[n].min(gate));
                        } else {
                            front[n] = step(down, last[n], cells[n]);
                        }
                        let all_ones = down.simd_lt(last[n]).select(!zero, zero);
                        went_down[n] = went_down[n] + went_down[n] - all_ones;
                    }
                    window[MARGIN + offset] = if idle == 0 {
                        front[0][0]
                    } else {
                        // Indexing a copy lets `front` itself stay in registers.
                        lane(&{ front }, idle)
                    };
                },
            );
            if let Some(bits) = &mut bits
                && tile.place.is_multiple_of(WORD)
            {
                bits.keep(went_down, idle);
            }
        },
    );
    if let Some(bits) = bits {
        bits.end_strip(height);
    }
    highest.reduce_max() < V::Element::WALL
}
