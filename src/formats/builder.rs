//! Gathers cells into a grid while they are read.

use std::collections::TryReserveError;

use super::error::{EmptyGrid, ErrorAtOffset, LimitExceeded, Parsed, RaggedGrid, quote};
use super::number;
use crate::solver::{Grid, GridBuf, GridError};

/// A large grid's cells are packed whenever this many have come, so that few take four bytes each.
const PACK_AFTER: usize = 1 << 16;

/// Cells in rows of one length.
#[derive(Default)]
pub struct Builder {
    /// The earlier cells of a large grid, as one long row.
    pub packed: Option<GridBuf>,
    /// The cells that follow those. Readers add to it.
    pub cells: Vec<i32>,
    pub rows: usize,
    pub cols: usize,
    /// How many cells came as text with a point in it.
    pointed: usize,
    /// The doubt about the first of them that is like `4.000`.
    thousands: Option<ErrorAtOffset>,
}

impl Builder {
    /// Starts again, keeping the memory.
    pub fn clear(&mut self) {
        self.cells.clear();
        *self = Self {
            cells: std::mem::take(&mut self.cells),
            ..Self::default()
        };
    }

    /// Adds a cell at offset `at` that is text, and so may follow any country's custom.
    pub fn push_text(&mut self, at: usize, text: &str) -> Parsed<()> {
        let bytes = text.as_bytes();
        let cell = number::parse(bytes).map_err(|bad| bad.text_error(at, text))?;
        let has_point = bytes.contains(&b'.');
        if number::may_be_thousands(bytes) && (self.thousands.is_none() || !has_point) {
            let message = format!(
                "{} may have a decimal mark or a thousands separator",
                quote(text)
            );
            let doubt = ErrorAtOffset::ambiguous(at, message, "write plain whole numbers");
            if !has_point {
                return Err(doubt);
            }
            self.thousands = Some(doubt);
        }
        self.pointed += usize::from(has_point);
        self.cells.push(cell);
        Ok(())
    }

    /// `4.000` is 4 only if every cell has a point, and `may_group` does not say that a point may
    /// mark thousands even then.
    pub fn check_points(&mut self, may_group: bool) -> Parsed<()> {
        match self.thousands.take() {
            Some(doubt) if may_group || self.pointed < self.count() => Err(doubt),
            _ => Ok(()),
        }
    }

    /// How many cells have come.
    pub fn count(&self) -> usize {
        self.packed
            .as_ref()
            .map_or(0, |packed| packed.as_grid().cols())
            + self.cells.len()
    }

    pub fn cell(&self, row: usize, col: usize) -> i32 {
        let index = row * self.cols + col;
        let packed_count = self.count() - self.cells.len();
        match &self.packed {
            Some(packed) if index < packed_count => packed.as_grid().cell(0, index),
            _ => self.cells[index - packed_count],
        }
    }

    /// Ends the row that began at offset `at`.
    pub fn end_row(&mut self, at: usize) -> Parsed<()> {
        let found = self.count() - self.rows * self.cols;
        self.rows += 1;
        if self.rows == 1 {
            self.cols = found;
        } else if found != self.cols {
            let error = GridError::Ragged {
                row: self.rows,
                found,
                expected: self.cols,
            };
            return Err(ErrorAtOffset::new(RaggedGrid, at, error.to_string()));
        }
        if self.cells.len() >= PACK_AFTER {
            self.pack(at)
        } else {
            Ok(())
        }
    }

    /// Packs the grid that began at offset `at`.
    pub fn finish(&mut self, at: usize) -> Parsed<GridBuf> {
        self.check_points(false)?;
        if self.packed.is_some() {
            self.pack(at)?;
        }
        let grid = match self.packed.take() {
            Some(all) => GridBuf::packed(
                self.rows,
                self.cols,
                all.as_grid().cell_type(),
                all.into_bytes(),
            ),
            None => GridBuf::from_cells(self.rows, self.cols, &self.cells),
        };
        grid.map_err(|error| ErrorAtOffset::new(EmptyGrid, at, error.to_string()))
    }

    fn pack(&mut self, at: usize) -> Parsed<()> {
        let Ok(latest) = GridBuf::from_cells(1, self.cells.len(), &self.cells) else {
            return Ok(());
        };
        self.cells.clear();
        let all = match self.packed.take() {
            Some(earlier) => join(earlier, latest.as_grid()),
            None => Ok(latest),
        };
        let too_large =
            |_| ErrorAtOffset::new(LimitExceeded, at, "the grid does not fit in memory");
        self.packed = Some(all.map_err(too_large)?);
        Ok(())
    }
}

/// Joins two rows end to end, in the wider of their cell types.
fn join(left: GridBuf, right: Grid<'_>) -> Result<GridBuf, TryReserveError> {
    let cols = left.as_grid().cols() + right.cols();
    let left_type = left.as_grid().cell_type();
    let cell_type = std::cmp::max_by_key(left_type, right.cell_type(), |it| it.size());
    let append = |mut bytes: Vec<u8>, row: Grid<'_>| {
        bytes.try_reserve(cols * cell_type.size() - bytes.len())?;
        if row.cell_type() == cell_type {
            bytes.extend(row.bytes());
        } else {
            let widened = (0..row.cols()).map(|col| row.cell(0, col).to_le_bytes());
            widened.for_each(|cell| bytes.extend(&cell[..cell_type.size()]));
        }
        Ok(bytes)
    };
    let bytes = if left_type == cell_type {
        left.into_bytes()
    } else {
        append(Vec::new(), left.as_grid())?
    };
    append(bytes, right)
        .map(|bytes| GridBuf::packed(1, cols, cell_type, bytes).expect("they fill a row"))
}
