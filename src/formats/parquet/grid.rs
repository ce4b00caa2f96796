//! One record of the grid column, as a grid.

use super::Purpose;
use super::column::Column;
use super::schema::Lists;
use crate::formats::error::{BadCell, EmptyGrid, ErrorAtOffset, RaggedGrid, ReadError};
use crate::formats::{builder::Builder, json};
use crate::solver::{GridBuf, GridError};

pub fn from_text(column: &Column, builder: &mut Builder) -> Result<GridBuf, ReadError> {
    let text = column.values.text(0).ok_or_else(null)?;
    json::bare_grid(&text, builder).map_err(ErrorAtOffset::unplaced)
}

pub fn from_lists(column: &Column, lists: Lists, purpose: Purpose) -> Result<GridBuf, ReadError> {
    let Column {
        definitions,
        rows,
        cells,
        first_bad,
        ..
    } = column;
    let has_fault = first_bad.is_some() || cells.len() < definitions.len();
    let mut rest = &definitions[..];
    let mut cols = None;
    for (row, &places) in (1..).zip(rows) {
        let levels = rest.split_off(..places as usize).unwrap_or_default();
        let mut found = levels.len();
        for (col, &level) in (1..).zip(levels).take_while(|_| has_fault) {
            let bad_cell = |why: &str| format!("row {row}, column {col}: {why}");
            let fault = match first_bad {
                _ if level < lists.has_row - 1 => return Err(null()),
                // The grid or the row is an empty list.
                _ if level == lists.has_row - 1 || level == lists.has_cell - 1 => {
                    found = 0;
                    break;
                }
                _ if level < lists.has_cell => return Err(null_row(row, purpose)),
                _ if level != lists.has_value => bad_cell("the cell is null"),
                Some((at, why)) if at + 1 == (row - 1) * cols.unwrap_or(0) + col => bad_cell(why),
                _ => continue,
            };
            return Err(ReadError::binary(BadCell, fault));
        }
        let expected = *cols.get_or_insert(found);
        if found != expected {
            let error = GridError::Ragged {
                row,
                found,
                expected,
            };
            return Err(ReadError::binary(RaggedGrid, error.to_string()));
        }
    }
    let grid = GridBuf::from_cells(rows.len(), cols.unwrap_or(0), cells);
    grid.map_err(|error| ReadError::binary(EmptyGrid, error.to_string()))
}

/// A scored table has the reasons that Python's `solve_table` gives.
fn null_row(row: usize, purpose: Purpose) -> ReadError {
    let reason = match purpose {
        Purpose::Listing => BadCell,
        Purpose::Scoring => RaggedGrid,
    };
    ReadError::binary(reason, format!("row {row} is null"))
}

fn null() -> ReadError {
    ReadError::binary(EmptyGrid, "the grid is null")
}
