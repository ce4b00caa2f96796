//! A grid to be sent, which is either in memory or still in its file.

use std::{iter, ops::Range};

use super::CallResult;
use crate::wire::pb::PackedGrid;

/// The cells read from a file at once. A file in column order needs tall reads to be quick.
const SLAB_CELLS: usize = 4 << 20;

type ReadRows = dyn Fn(Range<usize>) -> CallResult<PackedGrid> + Send + Sync;

pub enum Source {
    /// It can be sent again and again without being copied.
    Memory(PackedGrid),
    /// It is read some rows at a time.
    File {
        rows: usize,
        cols: usize,
        read: Box<ReadRows>,
    },
}

impl Source {
    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Memory(grid) => (grid.rows as usize, grid.cols as usize),
            Self::File { rows, cols, .. } => (*rows, *cols),
        }
    }

    pub fn read(&self, rows: Range<usize>) -> CallResult<PackedGrid> {
        match self {
            Self::Memory(grid) => Ok(grid.band(rows)),
            Self::File { read, .. } => read(rows),
        }
    }

    /// All the rows from the top down, in runs that are small enough to read.
    pub fn slabs(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        let (rows, cols) = self.shape();
        runs(rows, SLAB_CELLS / cols)
    }

    /// The health on leaving each room of a route that stays on the grid.
    pub(super) fn health_along(&self, min_health: i64, moves: &str) -> CallResult<Vec<i64>> {
        let mut rooms = rooms(moves).peekable();
        let mut health = Vec::with_capacity(moves.len() + 1);
        let mut now = min_health;
        for rows in self.slabs() {
            let slab = self.read(rows.clone())?;
            while let Some((row, col)) = rooms.next_if(|(row, _)| rows.contains(row)) {
                let cell = slab.as_grid().cell(row - rows.start, col);
                now = now.saturating_add(cell.into());
                health.push(now);
            }
        }
        Ok(health)
    }
}

/// Cuts `0..rows` into runs of at most `height` rows, but at least one.
pub fn runs(rows: usize, height: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let height = height.max(1);
    (0..rows)
        .step_by(height)
        .map(move |top| top..rows.min(top + height))
}

/// The row and column of each room on a route, from 0.
pub fn rooms(moves: &str) -> impl Iterator<Item = (usize, usize)> {
    let mut moves = moves.bytes();
    iter::successors(Some((0, 0)), move |&(row, col)| match moves.next()? {
        b'R' => Some((row, col + 1)),
        _ => Some((row + 1, col)),
    })
}
