//! One grid, solved from bands of rows, in lanes that widen from 16 bits to 32 and 64 as needed.

use std::collections::TryReserveError;

use super::lanes::{Lane, fits_64_bits};
use super::route::DirectionBits;
use super::wavefront::{MARGIN, open_exit};
use super::{Grid, GridError, Kernel, Route, counted};

/// Why a sweep refused a band. The sweep is as it was before.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BandError {
    /// The band is not as wide as the grid.
    #[error("the band has {}; expected {expected}", counted(*.found, "column"))]
    Width {
        /// The band's width.
        found: usize,
        /// The grid's width.
        expected: usize,
    },
    /// The band reaches above the top row.
    #[error("the band has {}; expected at most the {left} left", counted(*.found, "row"))]
    TooTall {
        /// The band's height.
        found: usize,
        /// The rows not yet fed.
        left: usize,
    },
    /// The needs are so high that this band might take them past 64 bits. That takes a route of
    /// about 2^32 rooms, nearly all of them near `i32::MIN`.
    #[error("the band might raise the health needed past 2^63; expected it to fit in 64 bits")]
    Overflow,
    /// The first band found that [`Sweep::memory`] for the whole grid cannot be allocated.
    #[error("the memory to solve a grid of this shape could not be allocated")]
    OutOfMemory,
}

/// One grid being solved from bands of rows, bottom band first.
///
/// Bands may differ in height and in cell type. A height that is a multiple of 32 keeps every lane
/// busy, while a band of one row runs at scalar speed.
///
/// ```
/// # use dungeon_solver::solver::{Grid, Sweep};
/// let mut sweep = Sweep::new(3, 3, false)?;
/// sweep.feed(Grid::from_slice(2, 3, &[-5, -10, 1, 10, 30, -5])?)?;
/// sweep.feed(Grid::from_slice(1, 3, &[-2, -3, 3])?)?;
/// assert_eq!(sweep.min_health(), Some(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Sweep {
    kernel: Kernel,
    cols: usize,
    rows_left: usize,
    debts: Debts,
    directions: Option<DirectionBits>,
}

/// The rolling row, between its margins. It is empty until the first band.
#[derive(Debug)]
enum Debts {
    /// The row, and then a spare one.
    Bits16(Vec<i16>),
    Bits32(Vec<i32>),
    Bits64(Vec<i64>),
}

impl Kernel {
    /// See [`Sweep::new`].
    #[inline]
    pub fn sweep(self, rows: usize, cols: usize, with_route: bool) -> Result<Sweep, GridError> {
        if rows == 0 || cols == 0 {
            return Err(GridError::Empty);
        }
        let directions = with_route.then(|| DirectionBits::new(rows, cols));
        let debts = Debts::Bits16(Vec::new());
        Ok(Sweep {
            kernel: self,
            cols,
            rows_left: rows,
            debts,
            directions,
        })
    }
}

impl Sweep {
    /// Starts on a grid of this shape. Nothing is allocated until the first band.
    pub fn new(rows: usize, cols: usize, with_route: bool) -> Result<Self, GridError> {
        Kernel::best().sweep(rows, cols, with_route)
    }

    /// An upper bound on the bytes that solving a grid of this shape allocates, here or in
    /// [`min_health`](super::min_health) or [`route`](super::route()). It saturates.
    #[inline]
    pub fn memory(rows: usize, cols: usize, with_route: bool) -> usize {
        // Two forms of the row exist while it is widened.
        let debts = with_margins(cols).saturating_mul(size_of::<i32>() + size_of::<i64>());
        debts.saturating_add(if with_route {
            DirectionBits::memory(rows, cols)
        } else {
            0
        })
    }

    /// The rows not yet fed.
    pub fn rows_left(&self) -> usize {
        self.rows_left
    }

    /// Takes the band just above those already fed.
    pub fn feed(&mut self, band: Grid<'_>) -> Result<(), BandError> {
        if band.cols() != self.cols {
            return Err(BandError::Width {
                found: band.cols(),
                expected: self.cols,
            });
        }
        if band.rows() > self.rows_left {
            return Err(BandError::TooTall {
                found: band.rows(),
                left: self.rows_left,
            });
        }
        // No debt in a row is higher than its last, plus the walk to it.
        let debt = self.debt(self.cols - 1).unwrap_or(0);
        if !fits_64_bits(debt, band.rows() + self.cols) {
            return Err(BandError::Overflow);
        }
        self.reserve().map_err(|_| BandError::OutOfMemory)?;
        self.solve_band(band);
        Ok(())
    }

    /// The least starting health, once the top row has been fed.
    pub fn min_health(&self) -> Option<i64> {
        self.debt(0)
            .filter(|_| self.rows_left == 0)
            .map(|debt| debt + 1)
    }

    /// The route, if it was asked for, once the top row has been fed.
    pub fn route(&self) -> Option<Route> {
        Some(self.directions.as_ref()?.route(self.min_health()?))
    }

    /// Allocates for the whole grid at the first band, and does nothing after that.
    fn reserve(&mut self) -> Result<(), TryReserveError> {
        if let Some(directions) = &mut self.directions {
            directions.reserve()?;
        }
        if let Debts::Bits16(rows) = &mut self.debts
            && rows.is_empty()
        {
            let length = with_margins(self.cols);
            rows.try_reserve_exact(length.saturating_mul(2))?;
            rows.resize(2 * length, i16::WALL);
            open_exit(&mut rows[..length]);
        }
        Ok(())
    }

    fn solve_band(&mut self, band: Grid<'_>) {
        self.rows_left -= band.rows();
        let kernels = self.kernel.kernels;
        let mut left = band.rows();
        if let Debts::Bits16(rows) = &mut self.debts {
            let (row, spare) = rows.split_at_mut(with_margins(self.cols));
            left = kernels.solve_band_16(row, Some(spare), band, self.directions.as_mut());
            if left > 0 {
                self.debts = Debts::Bits32(widen(row, |debt| debt as i32));
            }
        }
        if let Debts::Bits32(row) = &mut self.debts {
            left = kernels.solve_band_32(row, band.band(0..left), self.directions.as_mut());
            if left > 0 {
                self.debts = Debts::Bits64(widen(row, |debt| debt));
            }
        }
        if let Debts::Bits64(row) = &mut self.debts {
            kernels.solve_band_64(row, band.band(0..left), self.directions.as_mut());
        }
    }

    fn debt(&self, col: usize) -> Option<i64> {
        match &self.debts {
            Debts::Bits16(row) => row.get(MARGIN + col).map(|lane| lane.debt()),
            Debts::Bits32(row) => row.get(MARGIN + col).map(|lane| lane.debt()),
            Debts::Bits64(row) => row.get(MARGIN + col).copied(),
        }
    }
}

fn widen<L: Lane, Wider: Lane>(row: &[L], hold: impl Fn(i64) -> Wider) -> Vec<Wider> {
    row.iter()
        .map(|&lane| {
            if lane == L::WALL {
                Wider::WALL
            } else {
                hold(lane.debt())
            }
        })
        .collect()
}

fn with_margins(cols: usize) -> usize {
    cols.saturating_add(2 * MARGIN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solver::GridBuf;

    /// Reaching such debts through `feed` would take 2^32 rows, so the test starts near them.
    #[test]
    fn stays_exact_up_to_the_wall_and_then_refuses() {
        let band = GridBuf::from_cells(40, 3, &[i32::MIN; 120]).unwrap();
        let mut debt = i64::WALL - (1000 << 31);
        let mut sweep = Sweep::new(u32::MAX as usize, 3, false).unwrap();
        sweep.debts = Debts::Bits64(vec![debt; with_margins(3)]);
        while sweep.feed(band.as_grid()).is_ok() {
            debt += 40 << 31;
            assert_eq!(sweep.debt(0), Some(debt));
        }
        assert!(debt > i64::WALL - (200 << 31));
        assert_eq!(sweep.feed(band.as_grid()), Err(BandError::Overflow));
        assert_eq!(sweep.debt(0), Some(debt));
    }
}
