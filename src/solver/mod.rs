//! The solver: exact for every 32-bit cell, on the widest vectors that the machine has.
//!
//! ```
//! use dungeon_solver::solver::{self, GridBuf};
//!
//! let cells = GridBuf::from_rows(&[[-2, -3, 3], [-5, -10, 1], [10, 30, -5]])?;
//! let grid = cells.as_grid();
//! assert_eq!(solver::min_health(grid), 7);
//!
//! let route = solver::route(grid);
//! assert_eq!(route.moves(), "RRDD");
//! assert_eq!(route.health(grid), [5, 2, 5, 6, 1]);
//! # Ok::<(), solver::GridError>(())
//! ```
//!
//! [`Grid::from_slice`] borrows cells in place, and a [`Sweep`] takes a grid in bands.
//!
//! # Which kernel runs
//! Every kernel is the rolling row of `row.rs`. They differ in what a lane of a vector works on.
//! A grid goes to the first kernel here that takes it.
//!
//! | Kernel | It takes | A lane has |
//! |---|---|---|
//! | `row.rs` | A [`table`] | No lanes |
//! | `stack.rs` | A [`Stack`] or `SolveStack` of one shape, without routes, to 64 columns | A grid |
//! | `mixed.rs` | Many small 8-bit or 16-bit grids in a `SolveBatch` or a `SolveStack` | A grid |
//! | `thin.rs` | A whole grid with a side of 4 or less, without a route | A segment |
//! | `wavefront.rs` | All else: a usual `Solve`, a [`route()`], a [`Sweep`], `SolveLarge` | A row |
//!
//! `lanes.rs` says why they are exact, and `kernel.rs` chooses their instruction set.
//!
//! # Panics
//! Answers are `i64`. The functions here panic on a grid so long that its answer might not fit:
//! about 2^32 rows and columns together. A [`Sweep`] returns an error.

// In reading order.
mod row;

mod lanes;
mod wavefront;

mod mixed;
mod stack;
mod thin;

mod overlay;
mod tiles;

mod grid;
mod kernel;
mod route;
mod sweep;

pub(crate) use grid::counted;
pub use grid::{CellType, Grid, GridBuf, GridError, Stack};
#[doc(hidden)]
pub use kernel::Kernel;
#[doc(hidden)]
pub use mixed::memory_together;
pub use route::Route;
pub use sweep::{BandError, Sweep};

/// The least starting health.
pub fn min_health(grid: Grid<'_>) -> i64 {
    Kernel::best().min_health(grid)
}

/// The least starting health of each grid of a stack, in order.
pub fn min_healths(stack: Stack<'_>) -> Vec<i64> {
    Kernel::best().min_healths(stack)
}

/// The least starting health, and a route that it survives.
pub fn route(grid: Grid<'_>) -> Route {
    Kernel::best().route(grid)
}

/// The least starting health of those grids that are quicker to solve together than one by one.
#[doc(hidden)]
pub fn min_healths_together(grids: &[Grid<'_>]) -> Vec<Option<i64>> {
    Kernel::best().min_healths_together(grids)
}

/// The routes of those grids that are quicker to solve together than one by one.
#[doc(hidden)]
pub fn routes_together(grids: &[Grid<'_>]) -> Vec<Option<Route>> {
    Kernel::best().routes_together(grids)
}

/// The health needed on entering each room, row after row.
pub fn table(grid: Grid<'_>) -> Vec<i64> {
    kernel::assert_answer_fits(grid);
    row::table(grid)
}

/// The instruction set in use, such as `avx512`, `avx2`, `sse4.2`, `sse2` or `neon`. AVX-512
/// needs Ice Lake, Zen 4 or later.
pub fn kernel_name() -> &'static str {
    Kernel::best().name()
}
