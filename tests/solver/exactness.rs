//! Sizes around every vector width, and values around every overflow bound.

use dungeon_solver::solver::{self, Kernel, Stack};
use fastrand::Rng;

use crate::dungeon::{Dungeon, KINDS};

#[test]
fn every_small_shape() {
    let rng = &mut Rng::with_seed(1);
    for rows in 1..=35 {
        for cols in 1..=35 {
            // Bytes are also run as 16 and 32 bits, and the full range takes the 64-bit lanes.
            for kind in [&KINDS[rng.usize(..3)], &KINDS[rng.usize(3..KINDS.len())]] {
                Dungeon::random(rng, rows, cols, kind).check(rng);
            }
        }
    }
}

#[test]
fn shapes_around_several_strips_and_words() {
    let rng = &mut Rng::with_seed(2);
    for rows in [1, 2, 5, 47, 48, 49, 63, 64, 65, 97] {
        for cols in [1, 2, 5, 63, 64, 65, 96, 129] {
            for kind in &KINDS {
                Dungeon::random(rng, rows, cols, kind).check(rng);
            }
        }
    }
}

#[test]
fn every_tiny_grid_of_a_few_values() {
    let rng = &mut Rng::with_seed(3);
    let values = [i32::MIN, -1, 1, i32::MAX];
    for (rows, cols) in [(1, 1), (1, 4), (4, 1), (2, 3), (3, 2)] {
        for digits in 0..1_usize << (2 * rows * cols) {
            let cell = |row, col| values[(digits >> (2 * (row * cols + col))) & 3];
            Dungeon::from_fn(rows, cols, cell).check(rng);
        }
    }
}

/// A debt passes the top of a 16-bit lane, in any strip, and a gain brings it back.
#[test]
fn debts_around_the_16_bit_bound() {
    let rng = &mut Rng::with_seed(14);
    for (rows, cols) in [(5, 9), (17, 17), (33, 6), (70, 12), (40, 70)] {
        for top in (4..rows + cols - 4).step_by(3) {
            for debt in 65_534..=65_537 {
                let answer = Dungeon::with_hidden_debt(rows, cols, top, debt).check(rng);
                assert_eq!(answer, i64::from(debt) - 30_000 + 1);
            }
        }
    }
}

/// Lanes that wait to enter the grid step over the largest gains, beside debts near the top.
#[test]
fn a_16_bit_wall_never_sinks() {
    let rng = &mut Rng::with_seed(15);
    for rows in [6, 16, 31, 32, 33, 64, 70] {
        for cols in [7, 20, 70] {
            let cell = |row, col| match (row + 3 >= rows, col + 2 >= cols) {
                (true, true) => -15_000,
                (false, false) if row > 0 => 32_767,
                _ => 0,
            };
            Dungeon::from_fn(rows, cols, cell).check(rng);
        }
    }
}

/// Modest cells whose debts outgrow 16 bits somewhere on the way up.
#[test]
fn steady_harm_outgrows_16_bit_lanes() {
    let rng = &mut Rng::with_seed(16);
    for _ in 0..100 {
        let rows = rng.usize(5..130);
        let cols = rng.usize(5..80);
        let harm = rng.i32(300..4000);
        Dungeon::random(rng, rows, cols, &(-2 * harm..=harm / 4)).check(rng);
    }
}

/// Debts pass the 32-bit wall, and then `i32::MAX`, at every stage from the first strip on.
#[test]
fn steady_harm_around_the_32_bit_bounds() {
    let rng = &mut Rng::with_seed(4);
    for (rows, cols) in [(5, 5), (6, 70), (70, 6), (33, 33)] {
        for bound in [1_i64 << 30, 1 << 31] {
            for rooms in (2..rows + cols + 70).step_by(3).chain([rows + cols - 1]) {
                for nudge in [-1, 0, 1] {
                    let cell = (nudge - bound / rooms as i64) as i32;
                    let answer = Dungeon::from_fn(rows, cols, |_, _| cell).check(rng);
                    assert_eq!(answer, 1 - i64::from(cell) * (rows + cols - 1) as i64);
                }
            }
        }
    }
}

/// Lanes outside the grid step over the first columns. Gains there sink a wall towards the real
/// debts, and harms lift it towards overflow.
#[test]
fn walls_hold_whatever_they_step_over() {
    let rng = &mut Rng::with_seed(5);
    for (rows, cols) in [(16, 40), (32, 40), (100, 40), (100, 12)] {
        for share in (8..200).step_by(5) {
            let most = (1 << 30) / share;
            for sign in [1, -1] {
                let cell = |_, col| if col + 3 < cols { sign * most } else { -most };
                Dungeon::from_fn(rows, cols, cell).check(rng);
            }
        }
    }
}

/// The best route runs down the last column, beside walls that have stepped over gains.
#[test]
fn a_sunken_wall_is_never_the_cheaper_way() {
    let rng = &mut Rng::with_seed(13);
    for share in 30..110 {
        let most = (1 << 30) / share;
        let cell = |row, col| match (row, col) {
            (0, _) | (..100, 4) => 0,
            (100..132, ..4) => most,
            _ => -most,
        };
        Dungeon::from_fn(164, 5, cell).check(rng);
    }
}

#[test]
fn one_extreme_cell_anywhere() {
    let rng = &mut Rng::with_seed(6);
    for extreme in [i32::MIN, i32::MIN + 1, -(1 << 30), 1 << 30, i32::MAX] {
        for _ in 0..40 {
            let (rows, cols) = (rng.usize(1..70), rng.usize(1..20));
            let mut dungeon = Dungeon::random(rng, rows, cols, &KINDS[1]);
            dungeon.cells[rng.usize(..rows * cols)] = extreme;
            dungeon.check(rng);
        }
    }
}

#[test]
fn narrow_cells_outgrow_32_bit_lanes_on_long_grids() {
    let rng = &mut Rng::with_seed(7);
    for (rows, cols) in [
        (16, 40_000),
        (5, 32_700),
        (70_000, 5),
        (2, 70_000),
        (70_000, 1),
    ] {
        let answer = Dungeon::from_fn(rows, cols, |_, _| -32768).check(rng);
        assert_eq!(answer, 1 + 32768 * (rows + cols - 1) as i64);
    }
}

/// Lanes share a thin grid in stretches of 256, 512 or 1024 rooms.
#[test]
fn thin_grids_around_every_stretch() {
    let rng = &mut Rng::with_seed(12);
    for length in [255, 256, 257, 512, 513, 1024, 1025, 2048, 2100] {
        // The most that stays in 32-bit lanes, and cells whose sum passes `i32::MAX`.
        let most = (1 << 30) / (length as i32 + 36) - 1;
        for kind in [
            -1..=1,
            -128..=120,
            -most..=most / 2,
            -most..=-most,
            -3 * most..=-2 * most,
        ] {
            for side in 1..=5 {
                Dungeon::random(rng, side, length, &kind).check(rng);
                Dungeon::random(rng, length, side, &kind).check(rng);
            }
        }
    }
}

#[test]
fn bands_widen_midway() {
    let rng = &mut Rng::with_seed(8);
    for _ in 0..60 {
        let kinds = [(); 6].map(|()| rng.choice(&KINDS).unwrap());
        let (rows, cols) = (rng.usize(6..120), rng.usize(1..50));
        Dungeon::from_fn(rows, cols, |row, _| rng.i32(kinds[row * 6 / rows].clone())).check(rng);
    }
}

#[test]
fn the_table_has_the_answer_from_every_room() {
    let rng = &mut Rng::with_seed(9);
    for kind in &KINDS {
        for (rows, cols) in [(1, 1), (1, 6), (6, 1), (5, 7)] {
            let dungeon = Dungeon::random(rng, rows, cols, kind);
            let from = |top, left| {
                let cell = |row, col| dungeon.cells[(top + row) * cols + left + col];
                Dungeon::from_fn(rows - top, cols - left, cell).answer()
            };
            let expected: Vec<_> = (0..rows * cols).map(|n| from(n / cols, n % cols)).collect();
            for packed in dungeon.packings(0..rows) {
                assert_eq!(solver::table(packed.grid()), expected);
            }
        }
    }
}

fn check_stack(all: &Dungeon, rows: usize) {
    let count = all.rows / rows;
    let cols = all.cols;
    let answer = |cells: &[i32]| {
        Dungeon {
            rows,
            cols,
            cells: cells.to_vec(),
        }
        .answer()
    };
    let expected: Vec<_> = all.cells.chunks(rows * cols).map(answer).collect();
    for packed in all.packings(0..all.rows) {
        let cell_type = packed.grid().cell_type();
        let bytes = packed.grid().bytes();
        let stack = Stack::packed(count, rows, cols, cell_type, bytes).unwrap();
        for kernel in Kernel::all() {
            let place = format!(
                "{count} x {rows} x {cols}, {cell_type:?} on {}",
                kernel.name()
            );
            assert_eq!(kernel.min_healths(stack), expected, "{place}");
        }
    }
}

#[test]
fn stacks_around_every_lane_count() {
    let rng = &mut Rng::with_seed(10);
    let shapes = [
        (1, 1),
        (1, 5),
        (7, 1),
        (3, 3),
        (4, 4),
        (3, 6),
        (12, 12),
        (4, 64),
        (4, 65),
    ];
    for (rows, cols) in shapes {
        for count in [1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 70] {
            for kind in [&KINDS[rng.usize(..3)], &KINDS[rng.usize(3..KINDS.len())]] {
                check_stack(&Dungeon::random(rng, count * rows, cols, kind), rows);
            }
        }
    }
}

#[test]
fn one_grid_of_a_stack_around_the_32_bit_bounds() {
    let rng = &mut Rng::with_seed(11);
    for (rows, cols) in [(5, 6), (1, 10), (10, 1)] {
        for bound in [1_i64 << 30, 1 << 31] {
            for (rooms, nudge) in (1..14).flat_map(|rooms| [(rooms, 0), (rooms, 1)]) {
                let mut all = Dungeon::random(rng, 70 * rows, cols, &KINDS[1]);
                let grid = all
                    .cells
                    .chunks_mut(rows * cols)
                    .nth(rng.usize(..70))
                    .unwrap();
                grid.fill((nudge - bound / rooms) as i32);
                check_stack(&all, rows);
            }
        }
    }
}
