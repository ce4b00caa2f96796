//! `Sweep::memory` against what the allocator sees.

use std::hint::black_box;

use dungeon_solver::solver::{self, GridBuf, Sweep};

/// The most bytes that `work` holds at once.
fn peak<T>(work: impl FnOnce() -> T) -> usize {
    allocation_counter::measure(|| drop(black_box(work()))).bytes_max as usize
}

fn filled(rows: usize, cols: usize, cell: i32) -> GridBuf {
    GridBuf::from_cells(rows, cols, &vec![cell; rows * cols]).unwrap()
}

#[test]
fn the_bound_is_true_and_tight() {
    for (rows, cols) in [
        (1, 1),
        (3, 3),
        (1, 9000),
        (9000, 1),
        (9000, 2),
        (33, 65),
        (500, 500),
    ] {
        // These cells force the row to be widened, which is when the most is held.
        let cells = filled(rows, cols, i32::MIN);
        let grid = cells.as_grid();
        for with_route in [false, true] {
            let bound = Sweep::memory(rows, cols, with_route);
            let in_bands = peak(|| {
                let mut sweep = Sweep::new(rows, cols, with_route).unwrap();
                (0..rows)
                    .rev()
                    .for_each(|row| sweep.feed(grid.band(row..row + 1)).unwrap());
                sweep.route()
            });
            let whole = match with_route {
                true => peak(|| solver::route(grid)),
                false => peak(|| solver::min_health(grid)),
            };
            let place = format!("{rows} x {cols}: {in_bands} and {whole} of {bound}");
            assert!(
                in_bands.max(whole) <= bound && bound < in_bands * 5 / 4,
                "{place}"
            );
        }
    }
}

#[test]
fn solving_together_stays_within_its_bound() {
    let cells = filled(64, 64, -1);
    for count in [1, 16, 500] {
        let grids = vec![cells.as_grid(); count];
        let bound = solver::memory_together(count);
        assert!(peak(|| solver::min_healths_together(&grids)) <= bound);
        assert!(peak(|| solver::routes_together(&grids)) <= bound + count * (64 + 64));
    }
}

#[test]
fn a_route_costs_about_a_bit_a_cell() {
    for cols in [5_522, 32_768, 194_478] {
        assert!(Sweep::memory((1 << 30) / cols, cols, true) < 132 << 20);
    }
    assert!(Sweep::memory(200_000, 2, true) < 2 << 20);
    assert!(Sweep::memory(2, 200_000, true) < 3 << 20);
    assert_eq!(
        Sweep::memory(u32::MAX as usize, 1000, false),
        Sweep::memory(1, 1000, false)
    );
}

#[test]
fn thin_grids_allocate_nothing() {
    for (rows, cols, cell) in [(3, 3, -1), (3, 3, i32::MIN), (4, 9000, -1), (9000, 4, -1)] {
        let cells = filled(rows, cols, cell);
        assert_eq!(peak(|| solver::min_health(cells.as_grid())), 0);
    }
}

#[test]
fn small_values_in_32_bit_cells_keep_32_bit_lanes() {
    let cells = filled(200, 5000, -40_000);
    // Going on to 64-bit lanes would take 12 bytes a column.
    assert!(peak(|| solver::min_health(cells.as_grid())) < 9 * 5000);
}
