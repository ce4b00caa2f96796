//! What people paste and save: code with a grid in it, and tables of text.
//!
//! The last line can change the meaning of the first, so these readers see the text whole. Each
//! either refuses the text, or gives its grids, of which any may still have a bad cell.

mod literal;
mod table;
mod typography;

use std::{borrow::Cow, io};

use super::entry::{Entries, Entry};
use super::error::{ErrorAtOffset, Parsed, Place, ReadError};
use super::{Options, unsupported};
use crate::solver::GridBuf;
pub use table::is_series;

/// A grid in a text that is read whole, and the offset of its start.
type Found = (usize, Parsed<GridBuf>);

/// A whole text, in plain characters.
pub struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, ReadError> {
        unsupported::check_text(bytes)?;
        let text = unsupported::utf8(bytes).map_err(|error| error.placed(Place::START, bytes))?;
        Ok(Self(typography::plain(text)))
    }

    pub fn has_literal(&self) -> bool {
        literal::is_in(&self.0)
    }

    pub fn literals(self, options: &Options) -> io::Result<Entries> {
        let found = literal::read(&self.0, options);
        self.entries(found)
    }

    pub fn rows(self, options: &Options) -> io::Result<Entries> {
        let found = table::read(&self.0, options);
        self.entries(found)
    }

    fn entries(self, found: Parsed<Vec<Found>>) -> io::Result<Entries> {
        let text = self.0.as_bytes();
        let found = found.map_err(|error| error.placed(Place::START, text))?;
        let mut place = Place::START;
        let mut passed = 0;
        let entries = found.into_iter().map(|(start, grid)| {
            place = place.after(&text[passed..start]);
            passed = start;
            let grid = grid.map_err(|error| {
                let at = error.at.saturating_sub(start);
                ErrorAtOffset { at, ..error }.placed(place, &text[start..])
            });
            Entry::new(None, place.line, grid)
        });
        Ok(Box::new(entries.collect::<Vec<_>>().into_iter().map(Ok)))
    }
}

/// Whether a field of a table starts with a list of rows.
pub fn starts_literal(field: &[u8]) -> bool {
    let start = &field[..field.len().min(literal::LOOKAHEAD)];
    let start = String::from_utf8_lossy(start);
    literal::starts(&typography::plain(start.trim_start_matches(['"', '`'])))
}

/// The grid in a field of a table, which must hold one literal and nothing else.
pub fn lone_literal(field: &[u8]) -> Parsed<GridBuf> {
    literal::lone(&typography::plain(unsupported::utf8(field)?))
}
