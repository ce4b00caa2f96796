//! Reads the schema's `PackedGrid` as the solver's grid.

use std::ops::Range;

use super::pb::{self, PackedGrid};
use crate::solver::{CellType, Grid};

/// The solver's name for a `cell_type`, if the schema gives it a meaning.
#[inline]
pub fn cell_type(number: i32) -> Option<CellType> {
    match pb::CellType::try_from(number).ok()? {
        pb::CellType::Unspecified => None,
        pb::CellType::Int8 => Some(CellType::I8),
        pb::CellType::Int16 => Some(CellType::I16),
        pb::CellType::Int32 => Some(CellType::I32),
    }
}

/// These are for a grid that was made from the solver's grid, never for one that was received.
#[doc(hidden)]
impl PackedGrid {
    pub fn as_grid(&self) -> Grid<'_> {
        let cell_type = cell_type(self.cell_type).expect("it was a grid");
        Grid::packed(
            self.rows as usize,
            self.cols as usize,
            cell_type,
            &self.cells,
        )
        .expect("it was a grid")
    }

    pub fn row_bytes(&self) -> usize {
        self.cells.len() / self.rows as usize
    }

    /// Some of the rows, without a copy.
    pub fn band(&self, rows: Range<usize>) -> Self {
        let cells = self
            .cells
            .slice(rows.start * self.row_bytes()..rows.end * self.row_bytes());
        Self {
            rows: rows.len() as u32,
            cells,
            ..*self
        }
    }
}
