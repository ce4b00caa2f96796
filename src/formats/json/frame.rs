//! Where a value that spreads over lines ends.
//!
//! Valid JSON ends at its closing bracket, wherever its line breaks fall. A value that is left open
//! ends before the next line that starts a value, so that it does not take the others with it.

use std::io::{self, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::nesting::{Nesting, ScanEnd};
use crate::formats::buffer::Buffer;
use crate::formats::columns::Columns;

/// The length of the value that starts the buffer, and what ended it: `ScanEnd::LineEnd` if it was
/// left open, and nothing if the input ran out.
pub fn next(
    buffer: &mut Buffer,
    columns: &Columns,
    is_item: bool,
) -> io::Result<(usize, Option<ScanEnd>)> {
    let (mut nesting, mut from, mut cut) = (Nesting::default(), 0, None);
    while let Some(at) = buffer.find(from, |bytes| nesting.scan(bytes))? {
        from = at + 1;
        match nesting.stop {
            ScanEnd::Closed => return Ok((from, Some(ScanEnd::Closed))),
            ScanEnd::Beyond => return Ok((at, Some(ScanEnd::Beyond))),
            ScanEnd::TooDeep => return Ok(cut.unwrap_or((from, Some(ScanEnd::TooDeep)))),
            ScanEnd::LineEnd => {}
        }
        let end = buffer.line_end(from)?;
        let line = buffer.held()[from..end].trim_ascii_end();
        if !starts_entry(line) {
            continue;
        }
        let cut = *cut.get_or_insert((at, Some(ScanEnd::LineEnd)));
        if is_whole_line(line.strip_suffix(b",").unwrap_or(line), columns) {
            let Some(end) = valid_end(buffer) else {
                return Ok(cut);
            };
            // A grid that lacks a `]` could borrow that of the array around it.
            let may_borrow = is_item && buffer.held()[0] == b'[';
            let fits = !may_borrow || matches!(buffer.visible(end)?, Some((_, b',' | b']')));
            return Ok(if fits {
                (end, Some(ScanEnd::Closed))
            } else {
                cut
            });
        }
    }
    Ok(cut.unwrap_or((buffer.held().len(), None)))
}

/// The length of the array or object that starts the buffer, if it is valid JSON. This reads no
/// further than the first byte that shows that it is not.
pub fn valid_end(buffer: &mut Buffer) -> Option<usize> {
    let mut ahead = Lookahead {
        buffer,
        at: 0,
        nesting: Nesting::default(),
    };
    IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut ahead)).ok()?;
    Some(ahead.at)
}

/// Whether a line is, from its first column, valid JSON in the shape of an entry.
pub fn is_whole_line(line: &[u8], columns: &Columns) -> bool {
    let has_key = |key| memchr::memmem::find(line, format!("\"{key}\"").as_bytes()).is_some();
    starts_entry(line)
        && (line[0] == b'[' || columns.grid_names().any(has_key))
        && serde_json::from_slice::<IgnoredAny>(line).is_ok()
}

/// Whether an object or a grid, and not just a row, starts in a line's first column.
fn starts_entry(line: &[u8]) -> bool {
    match line {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'[' | b']', ..]),
        _ => line.starts_with(b"{"),
    }
}

/// Reads a buffer without consuming it. It stops at the limit on nesting, since a run of cut-off
/// lines can be the start of valid JSON for as long as it lasts.
struct Lookahead<'a> {
    buffer: &'a mut Buffer,
    at: usize,
    nesting: Nesting,
}

impl Read for Lookahead<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(byte)) = (out.first_mut(), self.buffer.peek(self.at)) else {
            return Ok(0);
        };
        if matches!(self.nesting.step(byte), Some(ScanEnd::TooDeep)) {
            return Ok(0);
        }
        (*slot, self.at) = (byte, self.at + 1);
        Ok(1)
    }
}
