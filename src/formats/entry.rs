//! What every reader gives: an entry for each grid, good or bad.

use std::{io, iter, ops::Range};

use serde_json::value::{RawValue, to_raw_value};

use super::error::ReadError;
use crate::solver::GridBuf;

/// A grid's id as JSON, and as written if the input is JSON.
pub type Id = Option<Box<RawValue>>;

/// One grid of the input, or why it could not be read.
pub struct Entry {
    pub id: Id,
    /// Where the grid starts, from 1; 0 in a binary file.
    pub line: u64,
    pub grid: Result<Cells, ReadError>,
    /// Whether it is an error that may stand for more than one grid, as for a refused file.
    pub ends_input: bool,
}

/// The cells of one grid: in memory, or left in a `.npy` file if they are many.
pub enum Cells {
    Memory(GridBuf),
    File {
        rows: usize,
        cols: usize,
        band: Box<ReadBand>,
    },
}

/// Fetches some of a grid's rows, in the narrowest cell type that holds them.
type ReadBand = dyn Fn(Range<usize>) -> io::Result<Result<GridBuf, ReadError>> + Send + Sync;

impl Entry {
    pub fn new(id: Id, line: u64, grid: Result<GridBuf, ReadError>) -> Self {
        Self {
            id,
            line,
            grid: grid.map(Cells::Memory),
            ends_input: false,
        }
    }

    /// Makes an error about one grid stand for the whole input.
    pub(super) fn for_whole_input(self) -> Self {
        Self {
            id: None,
            ends_input: true,
            ..self
        }
    }
}

/// An `io::Error` that holds a [`ReadError`] is a fault past which no grid can be found.
pub type Entries = Box<dyn Iterator<Item = io::Result<Entry>> + Send>;

/// Ends the entries at the first error. A [`ReadError`] becomes an entry for all the rest.
pub fn until_error(entries: io::Result<Entries>) -> Entries {
    let mut rest = Some(entries.unwrap_or_else(|error| Box::new(iter::once(Err(error)))));
    Box::new(iter::from_fn(move || {
        let entry = rest.as_mut()?.next();
        if !matches!(entry, Some(Ok(_))) {
            rest = None;
        }
        let last = |it: ReadError| Entry::new(None, it.line, Err(it)).for_whole_input();
        Some(entry?.or_else(|error| error.downcast().map(last)))
    }))
}

pub fn json_string(text: impl AsRef<str>) -> Box<RawValue> {
    to_raw_value(text.as_ref()).expect("any string can be written as JSON")
}
