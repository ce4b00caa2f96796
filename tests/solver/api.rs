//! What the library refuses, and how it says so.

use dungeon_solver::solver::{
    self, BandError, CellType, Grid, GridBuf, GridError, Kernel, Stack, Sweep,
};

fn grid<const COLS: usize>(rows: &[[i32; COLS]]) -> GridBuf {
    GridBuf::from_rows(rows).unwrap()
}

#[test]
fn the_widest_instruction_set_is_chosen() {
    let names: Vec<_> = Kernel::all().into_iter().map(Kernel::name).collect();
    println!("kernels under test: {names:?}");
    assert_eq!(solver::kernel_name(), names[0]);
    #[cfg(target_arch = "x86_64")]
    {
        assert_eq!(names.contains(&"avx2"), is_x86_feature_detected!("avx2"));
        assert_eq!(
            names.contains(&"sse4.2"),
            is_x86_feature_detected!("sse4.2")
        );
        assert!(names.contains(&"sse2"));
    }
    #[cfg(target_arch = "aarch64")]
    assert_eq!(names, ["neon"]);
}

#[test]
fn empty_grids_are_refused() {
    assert_eq!(GridBuf::from_rows::<[i32; 1]>(&[]), Err(GridError::Empty));
    assert_eq!(GridBuf::from_rows(&[[], []]), Err(GridError::Empty));
    assert_eq!(Sweep::new(0, 1, true).unwrap_err(), GridError::Empty);
    assert_eq!(Sweep::new(1, 0, true).unwrap_err(), GridError::Empty);
    for (count, rows, cols) in [(0, 1, 1), (1, 0, 1), (usize::MAX, usize::MAX, 0)] {
        let error = Stack::packed(count, rows, cols, CellType::I8, &[]).unwrap_err();
        assert_eq!(error, GridError::Empty);
    }
}

#[test]
fn ragged_rows_are_named() {
    let message = |rows: &[&[i32]]| GridBuf::from_rows(rows).unwrap_err().to_string();
    assert_eq!(
        message(&[&[1, 2], &[3]]),
        "row 2 has 1 cell; expected 2, as in row 1"
    );
    assert_eq!(
        message(&[&[1], &[2], &[3, 4]]),
        "row 3 has 2 cells; expected 1, as in row 1"
    );
}

#[test]
fn a_size_mismatch_gives_the_true_size() {
    let error = Grid::packed(2, 3, CellType::I16, &[0]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the cells take 1 byte; expected 12 for this shape and cell type"
    );

    let error = Stack::packed(usize::MAX, 6, 5, CellType::I32, &[0]).unwrap_err();
    assert_eq!(
        error,
        GridError::SizeMismatch {
            found: 1,
            expected: usize::MAX as u128 * 120
        }
    );
}

#[test]
fn a_slice_of_any_cell_type_is_borrowed_in_place() {
    let cells: Vec<i8> = vec![-2, -3, 3, -5, -10, 1, 10, 30, -5];
    let medium: Vec<i16> = cells.iter().map(|&cell| i16::from(cell) * 100).collect();
    let wide: Vec<i32> = cells
        .iter()
        .map(|&cell| i32::from(cell) * 100_000)
        .collect();
    for (grid, start, cell_type, answer) in [
        (
            Grid::from_slice(3, 3, &cells),
            cells.as_ptr().cast(),
            CellType::I8,
            7,
        ),
        (
            Grid::from_slice(3, 3, &medium),
            medium.as_ptr().cast(),
            CellType::I16,
            601,
        ),
        (
            Grid::from_slice(3, 3, &wide),
            wide.as_ptr().cast(),
            CellType::I32,
            600_001,
        ),
    ] {
        let grid = grid.unwrap();
        assert_eq!(
            (grid.bytes().as_ptr(), grid.cell_type()),
            (start, cell_type)
        );
        assert_eq!(solver::min_health(grid), answer);
    }
    assert_eq!(Grid::from_slice(0, 3, &wide).unwrap_err(), GridError::Empty);
    let mismatch = GridError::SizeMismatch {
        found: 18,
        expected: 16,
    };
    assert_eq!(Grid::from_slice(2, 4, &medium).unwrap_err(), mismatch);
}

#[test]
fn cells_are_packed_in_the_narrowest_type() {
    for (cells, cell_type) in [
        ([-128, 127], CellType::I8),
        ([-129, 0], CellType::I16),
        ([0, 128], CellType::I16),
        ([-32768, 32767], CellType::I16),
        ([-32769, 0], CellType::I32),
        ([0, 32768], CellType::I32),
        ([i32::MIN, i32::MAX], CellType::I32),
    ] {
        let packed = grid(&[cells]);
        let packed = packed.as_grid();
        assert_eq!(
            (packed.cell_type(), [packed.cell(0, 0), packed.cell(0, 1)]),
            (cell_type, cells)
        );
    }
}

#[test]
fn a_refused_band_loses_nothing() {
    let mut sweep = Sweep::new(3, 3, true).unwrap();
    sweep
        .feed(grid(&[[-5, -10, 1], [10, 30, -5]]).as_grid())
        .unwrap();

    let error = sweep.feed(grid(&[[0]]).as_grid()).unwrap_err();
    assert_eq!(error.to_string(), "the band has 1 column; expected 3");
    let error = sweep.feed(grid(&[[0; 3]; 2]).as_grid()).unwrap_err();
    assert_eq!(error, BandError::TooTall { found: 2, left: 1 });

    sweep.feed(grid(&[[-2, -3, 3]]).as_grid()).unwrap();
    assert_eq!(
        (sweep.min_health(), sweep.route().unwrap().moves()),
        (Some(7), "RRDD")
    );
    let error = sweep.feed(grid(&[[0; 3]]).as_grid()).unwrap_err();
    assert_eq!(error, BandError::TooTall { found: 1, left: 0 });
}

#[test]
fn shapes_beyond_any_memory_are_errors() {
    let most = u32::MAX as usize;
    for (rows, cols, with_route) in [(most, most, true), (1, usize::MAX, false), (!0, !0, true)] {
        assert!(Sweep::memory(rows, cols, with_route) > usize::MAX / 16);
        assert_eq!(
            Sweep::new(rows, cols, with_route).unwrap().rows_left(),
            rows
        );
    }
    let mut endless = Sweep::new(usize::MAX, 1, true).unwrap();
    assert_eq!(
        endless.feed(grid(&[[0]]).as_grid()),
        Err(BandError::OutOfMemory)
    );

    let mut tall = Sweep::new(most, 2, false).unwrap();
    tall.feed(grid(&[[i32::MIN; 2]]).as_grid()).unwrap();
    assert_eq!(tall.rows_left(), most - 1);
}

#[test]
#[should_panic(expected = "the route is for a grid of 1 x 2, not 2 x 2")]
fn health_refuses_a_grid_of_another_shape() {
    solver::route(grid(&[[-1, -1]]).as_grid()).health(grid(&[[-1, -1], [0, 0]]).as_grid());
}

#[test]
#[should_panic(expected = "other cells")]
fn health_refuses_a_harder_grid() {
    solver::route(grid(&[[-1, -1]]).as_grid()).health(grid(&[[-1, -2]]).as_grid());
}

#[test]
#[should_panic(expected = "other cells")]
fn health_refuses_an_easier_grid() {
    solver::route(grid(&[[-1, -1]]).as_grid()).health(grid(&[[-1, 0]]).as_grid());
}
