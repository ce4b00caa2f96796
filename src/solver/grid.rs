//! Grids that cannot be empty or ragged.

use std::ops::Range;

/// How one cell is stored: a signed little-endian integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellType {
    /// One byte.
    I8,
    /// Two bytes.
    I16,
    /// Four bytes.
    I32,
}

impl CellType {
    /// The bytes in one cell.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 => 4,
        }
    }
}

/// The integers that a grid can borrow. It is not exported, so these are the only ones.
pub trait Cell: bytemuck::Pod {}
impl Cell for i8 {}
impl Cell for i16 {}
impl Cell for i32 {}

/// Why some cells are not a grid. Rows count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GridError {
    /// There are no rows, or no columns.
    #[error("the grid has no cells; expected at least one row and one column")]
    Empty,
    /// The rows differ in length.
    #[error("row {row} has {}; expected {expected}, as in row 1", counted(*.found, "cell"))]
    Ragged {
        /// The first row that differs from row 1.
        row: usize,
        /// Its length.
        found: usize,
        /// The length of row 1.
        expected: usize,
    },
    /// The cells do not fill the shape exactly.
    #[error("the cells take {}; expected {expected} for this shape and cell type", counted(*.found, "byte"))]
    SizeMismatch {
        /// The bytes given.
        found: usize,
        /// The bytes that the shape needs, or `u128::MAX` if it needs more.
        expected: u128,
    },
}

/// "1 cell", "2 cells".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Checks that `bytes` are exactly `count` grids of this shape.
#[inline]
fn check_shape(
    [count, rows, cols]: [usize; 3],
    cell_type: CellType,
    bytes: &[u8],
) -> Result<(), GridError> {
    let factors = [count, rows, cols, cell_type.size()];
    let size = factors.into_iter().try_fold(1, usize::checked_mul);
    if size == Some(bytes.len()) && !bytes.is_empty() {
        return Ok(());
    }
    match factors.iter().fold(1, |product, &factor| {
        u128::saturating_mul(product, factor as u128)
    }) {
        0 => Err(GridError::Empty),
        expected => Err(GridError::SizeMismatch {
            found: bytes.len(),
            expected,
        }),
    }
}

/// The value of one packed cell.
#[inline(always)]
pub(super) fn decode<const SIZE: usize>(cell: [u8; SIZE]) -> i32 {
    match cell[..] {
        [a] => i8::from_le_bytes([a]).into(),
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
        _ => unreachable!("no cell type has {SIZE} bytes"),
    }
}

/// Evaluates `$body` with the constant `$size` set to the bytes in a cell of `$grid`, so that
/// it is compiled once for each cell type.
macro_rules! with_cell_size {
    ($grid:expr, $size:ident => $body:expr) => {
        match $grid.cell_type() {
            $crate::solver::CellType::I8 => {
                const $size: usize = 1;
                $body
            }
            $crate::solver::CellType::I16 => {
                const $size: usize = 2;
                $body
            }
            $crate::solver::CellType::I32 => {
                const $size: usize = 4;
                $body
            }
        }
    };
}
pub(super) use with_cell_size;

/// A borrowed grid of at least one cell: packed integers, row after row, at any alignment.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    rows: usize,
    cols: usize,
    cell_type: CellType,
    bytes: &'a [u8],
}

impl<'a> Grid<'a> {
    /// Views little-endian `bytes` as a grid, without copying them.
    #[inline]
    pub fn packed(
        rows: usize,
        cols: usize,
        cell_type: CellType,
        bytes: &'a [u8],
    ) -> Result<Self, GridError> {
        check_shape([1, rows, cols], cell_type, bytes)?;
        Ok(Self {
            rows,
            cols,
            cell_type,
            bytes,
        })
    }

    /// Borrows a slice of `i8`, `i16` or `i32`, row after row. The machine must be little-endian.
    #[cfg(target_endian = "little")]
    pub fn from_slice<T: Cell>(
        rows: usize,
        cols: usize,
        cells: &'a [T],
    ) -> Result<Self, GridError> {
        let cell_type = match size_of::<T>() {
            1 => CellType::I8,
            2 => CellType::I16,
            _ => CellType::I32,
        };
        Self::packed(rows, cols, cell_type, bytemuck::cast_slice(cells))
    }

    /// The height.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The width.
    pub fn cols(self) -> usize {
        self.cols
    }

    /// How the cells are stored.
    pub fn cell_type(self) -> CellType {
        self.cell_type
    }

    /// The packed cells.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The cell at a place, counted from 0.
    ///
    /// # Panics
    /// If the place is outside the grid.
    #[inline]
    pub fn cell(self, row: usize, col: usize) -> i32 {
        assert!(
            row < self.rows && col < self.cols,
            "no cell at ({row}, {col})"
        );
        with_cell_size!(self, SIZE => decode::<SIZE>(self.bytes.as_chunks().0[row * self.cols + col]))
    }

    /// Some of the rows, as a grid of their own.
    ///
    /// # Panics
    /// If the range is empty or reaches outside the grid.
    #[inline]
    pub fn band(self, rows: Range<usize>) -> Self {
        assert!(
            !rows.is_empty() && rows.end <= self.rows,
            "no band at rows {rows:?}"
        );
        let row_bytes = self.cols * self.cell_type.size();
        let bytes = &self.bytes[rows.start * row_bytes..rows.end * row_bytes];
        Self {
            rows: rows.len(),
            bytes,
            ..self
        }
    }
}

/// A grid that owns its cells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GridBuf {
    rows: usize,
    cols: usize,
    cell_type: CellType,
    bytes: Vec<u8>,
}

impl GridBuf {
    /// Packs rows of one length, in the narrowest cell type that holds them.
    pub fn from_rows<R: AsRef<[i32]>>(rows: &[R]) -> Result<Self, GridError> {
        let cols = rows.first().map_or(0, |row| row.as_ref().len());
        let mut cells = Vec::new();
        for (index, row) in rows.iter().map(AsRef::as_ref).enumerate() {
            if row.len() != cols {
                return Err(GridError::Ragged {
                    row: index + 1,
                    found: row.len(),
                    expected: cols,
                });
            }
            cells.extend_from_slice(row);
        }
        Self::from_cells(rows.len(), cols, &cells)
    }

    /// Packs cells given row after row, in the narrowest cell type that holds them.
    pub fn from_cells(rows: usize, cols: usize, cells: &[i32]) -> Result<Self, GridError> {
        // Folding negatives onto positives leaves the bits that a cell needs beside its sign.
        let magnitude = cells
            .iter()
            .fold(0, |bits, &cell| bits | (cell ^ (cell >> 31)));
        let (cell_type, bytes) = match magnitude {
            ..0x80 => (CellType::I8, pack(cells, |cell| (cell as i8).to_le_bytes())),
            0x80..0x8000 => (
                CellType::I16,
                pack(cells, |cell| (cell as i16).to_le_bytes()),
            ),
            _ => (CellType::I32, pack(cells, i32::to_le_bytes)),
        };
        Self::packed(rows, cols, cell_type, bytes)
    }

    /// Takes little-endian `bytes` as they are.
    pub fn packed(
        rows: usize,
        cols: usize,
        cell_type: CellType,
        bytes: Vec<u8>,
    ) -> Result<Self, GridError> {
        Grid::packed(rows, cols, cell_type, &bytes)?;
        Ok(Self {
            rows,
            cols,
            cell_type,
            bytes,
        })
    }

    /// Borrows the grid, for solving.
    pub fn as_grid(&self) -> Grid<'_> {
        Grid {
            rows: self.rows,
            cols: self.cols,
            cell_type: self.cell_type,
            bytes: &self.bytes,
        }
    }

    /// Gives up the packed cells.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

fn pack<const SIZE: usize>(cells: &[i32], encode: impl Fn(i32) -> [u8; SIZE]) -> Vec<u8> {
    cells
        .iter()
        .map(|&cell| encode(cell))
        .collect::<Vec<_>>()
        .into_flattened()
}

/// One or more borrowed grids of one shape, packed one after another.
///
/// ```
/// # use dungeon_solver::solver::{self, CellType, Stack};
/// // Two grids, each of one row and three columns.
/// let cells = [-1, -2, -3, 5, -9, 0].map(i8::cast_unsigned);
/// let stack = Stack::packed(2, 1, 3, CellType::I8, &cells)?;
/// assert_eq!(solver::min_healths(stack), [7, 5]);
/// # Ok::<(), solver::GridError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    /// The height of one grid.
    pub(super) rows: usize,
    /// The grids on top of each other.
    pub(super) all: Grid<'a>,
}

impl<'a> Stack<'a> {
    /// Views little-endian `bytes` as `count` grids, without copying them.
    pub fn packed(
        count: usize,
        rows: usize,
        cols: usize,
        cell_type: CellType,
        bytes: &'a [u8],
    ) -> Result<Self, GridError> {
        check_shape([count, rows, cols], cell_type, bytes)?;
        Ok(Self {
            rows,
            all: Grid {
                rows: count * rows,
                cols,
                cell_type,
                bytes,
            },
        })
    }

    /// The grids, in order.
    pub fn grids(self) -> impl ExactSizeIterator<Item = Grid<'a>> {
        (0..self.all.rows / self.rows)
            .map(move |index| self.all.band(index * self.rows..(index + 1) * self.rows))
    }
}
