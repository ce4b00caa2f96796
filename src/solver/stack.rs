//! Many grids of one shape: the plain rolling row, with a different grid in each lane.

use fearless_simd::prelude::*;

use super::lanes::{Lane, VECTORS, fits_32_bits, lane, step};
use super::tiles::{Spacing, for_each_tile};
use super::{Grid, Stack};

/// The widest grids that are solved one a lane. Wider ones fill a wavefront well enough.
const MAX_COLS: usize = 64;

/// Solves a stack one grid a lane. Grids that do not suit go to `solve_one`.
#[inline(always)]
pub(super) fn solve<S: Simd, V: SimdInt<S, Element = i32>, const SIZE: usize>(
    simd: S,
    stack: Stack<'_>,
    solve_one: &dyn Fn(Grid<'_>) -> i64,
) -> Vec<i64> {
    let rows = stack.rows;
    let cols = stack.all.cols();
    let lanes = VECTORS * V::LEN;
    let count = stack.grids().len();
    let mut answers = Vec::with_capacity(count);
    let mut debts = [[V::splat(simd, 0); VECTORS]; MAX_COLS];
    for first in (0..count).step_by(lanes) {
        let group = stack
            .all
            .band(first * rows..count.min(first + lanes) * rows);
        if first + lanes <= count
            && cols <= MAX_COLS
            && fits_32_bits::<SIZE>(0, rows + cols, group.bytes())
        {
            let after = &stack.all.bytes()[(first + lanes) * rows * cols * SIZE..];
            let next = &after[..after.len().min(group.bytes().len())];
            let top_left = roll_group::<S, V, SIZE>(simd, &mut debts[..cols], group, next);
            answers.extend((0..lanes).map(|n| i64::from(lane(&top_left, n)) + 1));
        } else {
            answers.extend(Stack { rows, all: group }.grids().map(solve_one));
        }
    }
    answers
}

/// Rolls one row of `debts` a lane up through a grid a lane. The `next` cells are fetched meanwhile.
#[inline(always)]
fn roll_group<S: Simd, V: SimdInt<S, Element = i32>, const SIZE: usize>(
    simd: S,
    debts: &mut [[V; VECTORS]],
    group: Grid<'_>,
    next: &[u8],
) -> [V; VECTORS] {
    let cells = group.rows() / (VECTORS * V::LEN) * group.cols();
    let wall = [V::splat(simd, i32::WALL); VECTORS];
    debts.fill(wall);
    // The way out is to the right of the last room.
    let mut right = [V::splat(simd, 0); VECTORS];
    let mut col = debts.len();
    for_each_tile::<S, V, SIZE>(
        simd,
        group.bytes(),
        Spacing {
            idle: 0,
            stride: cells,
            len: cells,
        },
        next,
        #[inline(always)]
        |tile| {
            tile.for_each_step(
                #[inline(always)]
                |_, cells| {
                    if col == 0 {
                        (right, col) = (wall, debts.len());
                    }
                    col -= 1;
                    for n in 0..VECTORS {
                        right[n] = step(debts[col][n], right[n], cells[n]);
                    }
                    debts[col] = right;
                },
            );
        },
    );
    right
}
