//! CSV with a whole grid in one field of each record, and perhaps its id in another.
//!
//! A record with a bad grid or too many fields fails alone. A bad quote ends the file, since it
//! leaves no way to tell where the next record starts.

mod header;

use std::{io, iter, ops::Range};

use serde_json::value::RawValue;

use super::buffer::Buffer;
use super::builder::Builder;
use super::csv::{self, Field};
use super::entry::{Entries, Entry, Id, json_string};
use super::error::{ErrorAtOffset, Parsed};
use super::{MAX_BYTES, json, pasted, remarks, unsupported};
use crate::solver::GridBuf;
pub use header::{Candidates, Header};

struct Records {
    buffer: Buffer,
    header: Header,
    builder: Builder,
}

/// The parts of a record that are used.
#[derive(Default)]
struct Record {
    grid: Range<usize>,
    id: Option<Field>,
    /// The number of fields, up to the last that is not empty.
    width: usize,
    end: usize,
}

pub fn read(buffer: Buffer, header: Header) -> io::Result<Entries> {
    let mut records = Records {
        buffer,
        header,
        builder: Builder::default(),
    };
    let top = &records.buffer.held()[..header.end];
    unsupported::utf8(top).map_err(|error| records.refusal(error))?;
    records.buffer.consume(header.end);
    Ok(Box::new(iter::from_fn(move || records.next().transpose())))
}

impl Records {
    fn next(&mut self) -> io::Result<Option<Entry>> {
        loop {
            let end = self.buffer.line_end(0)?;
            if self.buffer.held().is_empty() {
                return Ok(None);
            } else if end > MAX_BYTES {
                return Err(self.refusal(ErrorAtOffset::too_long("the record")));
            } else if !is_skipped(&self.buffer.held()[..end], self.header.separator) {
                return self.entry().map(Some);
            }
            self.buffer.skip_line()?;
        }
    }

    /// Reads and consumes the record that starts the buffer.
    fn entry(&mut self) -> io::Result<Entry> {
        let record = self.split()?;
        let place = self.buffer.place;
        let text = &self.buffer.held()[..record.end];
        unsupported::utf8(text).map_err(|error| self.refusal(error))?;
        let entry = if record.width > self.header.width {
            let message = format!(
                "the record has {} fields; expected {}, as in the header",
                record.width, self.header.width
            );
            let error = ErrorAtOffset::malformed(0, message).placed(place, text);
            Entry::new(None, place.line, Err(error))
        } else {
            let grid = grid(text, record.grid, &mut self.builder);
            let grid = grid.map_err(|error| error.placed(place, text));
            Entry::new(self.id(record.id), place.line, grid)
        };
        self.buffer.consume(record.end);
        self.buffer.skip_line()?;
        Ok(entry)
    }

    fn split(&mut self) -> io::Result<Record> {
        let mut record = Record::default();
        let mut start = 0;
        for column in 0.. {
            let mut field = self.field(start)?;
            if column == self.header.grid {
                field = self.whole_list(field)?;
                record.grid = field.inner.clone();
            } else if self.hides_record(&field, column) {
                let message = "this quoted text runs over a line that looks like a record";
                let advice = "close its quote, or write the quote as \"\" inside quotes";
                return Err(self.refusal(ErrorAtOffset::ambiguous(start, message, advice)));
            }
            if !field.inner.is_empty() {
                record.width = column + 1;
            }
            record.end = field.end;
            if Some(column) == self.header.id {
                record.id = Some(field);
            }
            if !self.is_separator(record.end) {
                break;
            }
            start = record.end + 1;
        }
        Ok(record)
    }

    /// The field at `start`, whose first line is held.
    fn field(&mut self, start: usize) -> io::Result<Field> {
        let separator = self.header.separator;
        let open = csv::after_padding(self.buffer.held(), start, separator);
        if self.buffer.held().get(open) == Some(&b'"') {
            self.hold_quoted(open)?;
        }
        csv::field(self.buffer.held(), start, separator).map_err(|error| self.refusal(error))
    }

    /// Reads on to the end of the line in which the quote at `open` is closed.
    fn hold_quoted(&mut self, open: usize) -> io::Result<()> {
        let mut from = open + 1;
        let end = loop {
            let Some(quote) = self.buffer.find(from, |it| memchr::memchr(b'"', it))? else {
                break self.buffer.held().len();
            };
            match self.buffer.peek(quote + 1)? {
                Some(b'"') => from = quote + 2,
                // Searching a long line again for each of its fields would take too long.
                _ if !self.buffer.held()[open..quote].contains(&b'\n') => break quote,
                _ => break self.buffer.line_end(quote)?,
            }
        };
        if end > MAX_BYTES {
            return Err(self.refusal(ErrorAtOffset::too_long("the record")));
        }
        Ok(())
    }

    /// A grid without quotes runs to its closing bracket, since the separators in it are its own.
    fn whole_list(&mut self, mut field: Field) -> io::Result<Field> {
        let open_brackets = |text: &[u8]| {
            let opened = memchr::memchr3_iter(b'[', b'{', b'(', text).count();
            let closed = memchr::memchr3_iter(b']', b'}', b')', text).count();
            opened as isize - closed as isize
        };
        if field.is_quoted {
            return Ok(field);
        }
        let mut depth = open_brackets(&self.buffer.held()[field.inner.clone()]);
        while depth > 0 && self.is_separator(field.end) {
            let piece = self.field(field.end + 1)?;
            depth += open_brackets(&self.buffer.held()[piece.inner]);
            field.inner.end = piece.end;
            field.end = piece.end;
        }
        Ok(field)
    }

    /// Two stray quotes can pair up by chance, and the records between them would vanish.
    fn hides_record(&self, field: &Field, column: usize) -> bool {
        let text = &self.buffer.held()[field.inner.clone()];
        if !field.is_quoted || !text.contains(&b'\n') || header::opens_list(text) {
            return false;
        }
        // The first line starts at this field's column, and the others at the first column.
        let starts = iter::once(column).chain(iter::repeat(0));
        let is_record = |(line, start): (&[u8], usize)| {
            let mut fields = line.split(|&byte| byte == self.header.separator);
            let place = self.header.grid.checked_sub(start);
            let grid = place.and_then(|at| fields.nth(at));
            grid.is_some_and(pasted::starts_literal)
        };
        text.split(|&byte| byte == b'\n').zip(starts).any(is_record)
    }

    fn is_separator(&self, at: usize) -> bool {
        self.buffer.held().get(at) == Some(&self.header.separator)
    }

    /// CSV has no types, so an id is always a string, and `007` stays as it is.
    fn id(&self, field: Option<Field>) -> Id {
        self.header.id?;
        Some(match field.filter(|field| !field.inner.is_empty()) {
            Some(field) => json_string(field.text(self.buffer.held())),
            None => RawValue::NULL.to_owned(),
        })
    }

    fn refusal(&self, error: ErrorAtOffset) -> io::Error {
        error.placed(self.buffer.place, self.buffer.held()).into()
    }
}

/// An empty row, a rule, or a comment that cannot be a record whose id starts with `#`.
fn is_skipped(line: &[u8], separator: u8) -> bool {
    // In a sentence, a space and more words follow a comma.
    let is_prose = |part: &[u8]| matches!(part, [b' ', b'A'..=b'Z' | b'a'..=b'z', ..]);
    remarks::is_empty_row(line)
        || remarks::is_rule(line)
        || remarks::is_comment(line) && line.split(|&byte| byte == separator).skip(1).all(is_prose)
}

/// JSON, or else a literal, since pandas saves an array as NumPy prints it. Every grid that is JSON
/// is a literal too, so the first is only the faster way.
fn grid(record: &[u8], field: Range<usize>, builder: &mut Builder) -> Parsed<GridBuf> {
    let text = &record[field.clone()];
    json::bare_grid(text, builder)
        .or_else(|_| pasted::lone_literal(text))
        .map_err(|error| error.shifted(field.start))
}
