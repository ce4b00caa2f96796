//! What people paste and save: code with a grid in it, and tables of text.
//!
//! The last line can change the meaning of the first, so these readers see the text whole.

mod literal;
mod table;
mod typography;

use std::cell::OnceCell;

use super::buffer::Buffer;
use super::error::{ErrorAtOffset, Parsed, Place};
use super::{Context, Entry, Format, warnings};
use crate::solver::GridBuf;
pub use {literal::no_grid, table::is_series};

/// A grid in a text that is read whole, and the offset of its start.
type Found = (usize, Parsed<GridBuf>);

/// The first ambiguity that does not stop the reading.
type Warning = OnceCell<ErrorAtOffset>;

/// Reads a buffer that has been filled as far as it goes.
pub fn read(input: &Buffer, context @ Context { options, .. }: &Context) -> Vec<Entry> {
    if input.is_full() {
        let what = "the text, which is not JSON Lines or a JSON array,";
        let error = ErrorAtOffset::too_long(what).placed(Place::START, &[]);
        return vec![Entry::new(None, 1, Err(error))];
    }
    let (text, warning) = (typography::plain(input.held()), Warning::new());
    let is_table = options.format == Some(Format::Text);
    let literals = if is_table {
        Ok(None)
    } else {
        literal::read(&text)
    };
    let found = literals.and_then(|literals| match (literals, options.format) {
        (Some(literals), None) => literals.checked(&text, options.one_grid),
        (Some(literals), _) => Ok(literals.found),
        (None, Some(Format::Literal)) => Err(no_grid(0)),
        (None, _) => table::read(&text, options.header_row, &warning),
    });
    let found = found.unwrap_or_else(|error| vec![(error.at, Err(error))]);
    let (text, mut place, mut passed) = (text.as_bytes(), Place::START, 0);
    let warning = warning.into_inner().or_else(|| {
        let grids = found
            .iter()
            .filter_map(|(at, grid)| Some((*at, grid.as_ref().ok()?.as_grid())));
        warnings::find(text, &grids.collect::<Vec<_>>(), &options.columns)
    });
    if let Some(warning) = warning.filter(|_| found.iter().any(|(_, grid)| grid.is_ok())) {
        context.warn(warning.placed(Place::START, text));
    }
    let entries = found.into_iter().map(|(start, grid)| {
        place = place.after(&text[passed..start]);
        passed = start;
        let within = |it: ErrorAtOffset| ErrorAtOffset {
            at: it.at.saturating_sub(start),
            ..it
        };
        let grid = grid.map_err(|error| within(error).placed(place, &text[start..]));
        Entry::new(None, place.line, grid)
    });
    entries.collect()
}

/// The grid in a field of a table, if the field holds just one literal.
pub fn lone_literal(field: &[u8]) -> Parsed<Option<GridBuf>> {
    let literals = literal::read(&typography::plain(field))?;
    let lone = literals.filter(|literals| literals.found.len() == 1);
    lone.map(|mut literals| literals.found.remove(0).1)
        .transpose()
}
