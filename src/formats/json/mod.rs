//! JSON and JSON Lines: an entry for each value, with only one of them held at a time.
//!
//! A bad value fails alone if it is clear where it ends: at its closing bracket or, in JSON Lines,
//! with its line. Other damage ends the file.

mod nesting;
mod object;
mod parser;
mod shape;

use std::{io, iter};

use serde::de::IgnoredAny;

use super::buffer::Buffer;
use super::builder::Builder;
use super::columns::{Columns, Role};
use super::entry::{Entries, Entry, Id};
use super::error::{ErrorAtOffset, LimitExceeded, Parsed, Place};
use super::{MAX_BYTES, unsupported};
use crate::solver::GridBuf;
use nesting::Nesting;
use object::Object;
use parser::Parser;
pub use shape::{is_grid_line, opens_array, opens_array_of_objects, opens_object, starts_entry};

const BOM: &[u8] = "\u{FEFF}".as_bytes();
/// If this many values lack a key before any has it, the file is refused.
const MAX_WITHOUT_KEY: usize = 1000;

struct Values {
    buffer: Buffer,
    columns: Columns,
    builder: Builder,
    position: Position,
    /// Whether a value has spread over lines. A line is then no longer a value.
    is_spread: bool,
    /// The last line that was read to its end.
    line_held: u64,
}

#[derive(Clone, Copy)]
enum Position {
    /// At the start, or after an array. An array of entries may open here.
    Start,
    /// Among values that stand in no array.
    Values,
    /// In the array that opened at this place.
    BeforeItem(Place),
    AfterItem(Place),
}

/// One value, and what it holds.
struct Value {
    id: Id,
    grid: Parsed<GridBuf>,
    lacks_key: bool,
    /// Where it ends, if its grid is good.
    end: usize,
}

/// An entry, and whether it is an error for a missing key.
type Item = (Entry, bool);

pub fn read(buffer: Buffer, columns: Columns) -> io::Result<Entries> {
    let mut values = Values {
        buffer,
        columns,
        builder: Builder::default(),
        position: Position::Start,
        is_spread: false,
        line_held: 0,
    };
    // Spark leaves out a key whose value is null, so one object without it shows nothing yet.
    let mut without_key = Vec::new();
    let first = loop {
        match values.next() {
            Ok(Some((entry, true))) if without_key.len() < MAX_WITHOUT_KEY => {
                without_key.push(entry)
            }
            Ok(None | Some((_, true))) => {
                let refusal = without_key.into_iter().take(1).map(Entry::for_whole_input);
                return Ok(Box::new(refusal.map(Ok)));
            }
            Ok(Some((entry, false))) => break Ok(entry),
            Err(error) => break Err(error),
        }
    };
    let rest = iter::from_fn(move || Some(values.next().transpose()?.map(|(entry, _)| entry)));
    Ok(Box::new(
        without_key.into_iter().map(Ok).chain([first]).chain(rest),
    ))
}

/// A text that is one grid and nothing else, as in a field of a table.
pub fn bare_grid(text: &[u8], builder: &mut Builder) -> Parsed<GridBuf> {
    let mut parser = Parser::new(text, builder);
    let grid = parser.grid()?;
    match parser.peek() {
        None => Ok(grid),
        Some(_) => Err(parser.expected("the end of the grid")),
    }
}

impl Values {
    fn next(&mut self) -> io::Result<Option<Item>> {
        loop {
            let byte = self.buffer.skip_blank()?;
            match (self.position, byte) {
                (Position::Start | Position::Values, None) => return Ok(None),
                // Files that were joined end to end keep their byte order marks.
                (_, Some(0xEF)) if self.buffer.starts_with(BOM)? => self.buffer.consume(BOM.len()),
                (Position::Start, _) if opens_array(&mut self.buffer, 0)? => {
                    self.position = Position::BeforeItem(self.buffer.place);
                    self.buffer.consume(1);
                }
                (Position::Start | Position::Values, _) => {
                    // A title or a comment does not yet make it JSON Lines.
                    if matches!(byte, Some(b'[' | b'{')) {
                        self.position = Position::Values;
                    }
                    return self.top_value().map(Some);
                }
                (Position::BeforeItem(opened) | Position::AfterItem(opened), None) => {
                    let message = "the array is never closed; is the input cut short?";
                    return Err(ErrorAtOffset::malformed(0, message)
                        .placed(opened, &[])
                        .into());
                }
                // A list that was written in Python may have a comma after its last grid.
                (Position::AfterItem(opened) | Position::BeforeItem(opened), Some(b']')) => {
                    self.is_spread |= self.buffer.place.line > opened.line;
                    self.position = Position::Start;
                    self.buffer.consume(1);
                    self.check_after_array()?;
                }
                (Position::AfterItem(opened), Some(b',')) => {
                    self.position = Position::BeforeItem(opened);
                    self.buffer.consume(1);
                }
                (Position::AfterItem(_), _) => return Err(self.unexpected("`,` or `]`")),
                (Position::BeforeItem(_), Some(b',' | b'}')) => {
                    return Err(self.unexpected("a grid or an object"));
                }
                (Position::BeforeItem(opened), _) => {
                    self.position = Position::AfterItem(opened);
                    return self.array_item().map(Some);
                }
            }
        }
    }

    fn array_item(&mut self) -> io::Result<Item> {
        let end = self.measure()?.map_err(|error| self.refusal(error))?;
        let value = self.parse(end);
        Ok(self.take(value, end))
    }

    /// A bracket too many closes the array early, and leaves the other items behind it.
    fn check_after_array(&mut self) -> io::Result<()> {
        match self.stray_after(0)? {
            Some(error) => Err(self.refusal(error)),
            None => Ok(()),
        }
    }

    /// A value that stands in no array.
    fn top_value(&mut self) -> io::Result<Item> {
        // With its line held, a value of JSON Lines is read in one pass.
        if self.line_held < self.buffer.place.line {
            self.line_held = self.buffer.place.line;
            self.buffer.line_end(0)?;
        }
        let mut value = self.parse(self.buffer.held().len());
        if value.grid.is_err() {
            match self.bad_value_end()? {
                Some(end) => {
                    value = Value {
                        end,
                        ..self.parse(end)
                    }
                }
                None => return self.bad_line(),
            }
        }
        if let Some(error) = self.stray_after(value.end)? {
            if self.is_spread || self.spans_lines(value.end) {
                return Err(self.refusal(error));
            }
            value.grid = value.grid.and(Err(error));
            value.lacks_key = false;
            return self.take_line(value);
        }
        let line = self.buffer.place.line;
        let end = value.end;
        let item = self.take(value, end);
        self.is_spread |= self.buffer.place.line > line;
        Ok(item)
    }

    /// Where a value ends that is bad, or is not all held yet. Nothing means that it is a bad line.
    fn bad_value_end(&mut self) -> io::Result<Option<usize>> {
        let is_bracketed = matches!(self.buffer.held()[0], b'[' | b'{');
        let end = match is_bracketed.then(|| self.measure()) {
            Some(Ok(end)) => end,
            Some(Err(error)) if self.is_spread => return Err(error),
            // The lines that were read before the failure are still answered.
            Some(Err(error)) => {
                self.buffer.postpone(error);
                if self.is_continued()? {
                    self.buffer.fill()?;
                }
                return Ok(None);
            }
            None => Err(ErrorAtOffset::malformed(0, "expected a grid or an object")),
        };
        match end {
            Ok(end) => {
                // Two cut-off lines may happen to close each other's brackets.
                let is_one_value = !self.spans_lines(end)
                    || serde_json::from_slice::<IgnoredAny>(&self.buffer.held()[..end]).is_ok()
                    || self.is_spread
                    || self.is_continued()?;
                Ok(is_one_value.then_some(end))
            }
            Err(error) if self.is_spread || is_bracketed && self.is_continued()? => {
                Err(self.refusal(error))
            }
            Err(_) => Ok(None),
        }
    }

    /// Whether the line leaves a bracket open and the next is indented further, or starts with a
    /// key, as in JSON that is laid out for reading.
    fn is_continued(&mut self) -> io::Result<bool> {
        let end = self.buffer.line_end(0)?;
        let Some(line) = self.buffer.held().get(..=end) else {
            return Ok(false);
        };
        if nesting::measure(line).is_some() {
            return Ok(false);
        }
        let below = end + self.buffer.place.column as usize;
        let next = self.buffer.visible(end)?;
        Ok(next.is_some_and(|(at, byte)| {
            let is_next_line = !self.buffer.held()[end + 1..at].contains(&b'\n');
            byte == b'"' || is_next_line && at > below
        }))
    }

    fn bad_line(&mut self) -> io::Result<Item> {
        let end = self.buffer.line_end(0)?;
        let mut value = self.parse(end);
        if end > MAX_BYTES {
            value.grid = Err(ErrorAtOffset::too_long("the line"));
        }
        self.take_line(value)
    }

    /// An error, unless what follows offset `end` is the end of the line or another entry.
    fn stray_after(&mut self, end: usize) -> io::Result<Option<ErrorAtOffset>> {
        let is_visible = |byte: &u8| !b" \t".contains(byte);
        let Some(at) = self.buffer.find(end, |it| it.iter().position(is_visible))? else {
            return Ok(None);
        };
        match self.buffer.held()[at] {
            b'\n' | b'{' | 0xEF => return Ok(None),
            b'[' => drop(self.buffer.visible(at + 1)?),
            _ => {}
        }
        if shape::starts_entry(&self.buffer.held()[at..]) {
            return Ok(None);
        }
        self.buffer.line_end(at)?;
        let rest = &self.buffer.held()[at..];
        Ok(Some(ErrorAtOffset::expected(
            "the end of the line",
            at,
            rest,
        )))
    }

    /// The length of the value that starts the buffer.
    fn measure(&mut self) -> io::Result<Parsed<usize>> {
        let mut nesting = Nesting::default();
        let mut scanned = 0;
        loop {
            if let Some(end) = nesting.scan(&self.buffer.held()[scanned..]) {
                return Ok(end);
            }
            scanned = self.buffer.held().len();
            if self.buffer.is_full() {
                return Ok(Err(ErrorAtOffset::too_long("the value")));
            } else if !self.buffer.fill()? {
                let message = "this value is never closed; is the input cut short?";
                return Ok(Err(ErrorAtOffset::malformed(0, message)));
            }
        }
    }

    /// Reads the value that starts the buffer, looking no further than `limit`.
    fn parse(&mut self, limit: usize) -> Value {
        let text = &self.buffer.held()[..limit];
        let mut parser = Parser::new(text, &mut self.builder);
        let mut object = Object::default();
        let grid = match parser.peek() {
            Some(b'{') => object.read(&mut parser, &self.columns),
            Some(b'[') if self.columns.needs_id() => parser.grid().and_then(|_| {
                object.lacks_key = true;
                let error = self.columns.missing(Role::Id, &[] as &[&str]);
                Err(ErrorAtOffset::malformed(0, error.message))
            }),
            Some(b'[') => parser.grid(),
            _ => Err(parser.expected("a grid or an object")),
        };
        Value {
            id: object.id(),
            grid,
            lacks_key: object.lacks_key,
            end: parser.at,
        }
    }

    /// Makes an entry of a value, and consumes `length` bytes.
    fn take(&mut self, value: Value, length: usize) -> Item {
        let text = &self.buffer.held()[..length];
        let place = self.buffer.place;
        let grid = value.grid.map_err(|error| {
            let is_too_long = error.reason == LimitExceeded;
            let encoding = unsupported::utf8(text).err().filter(|_| !is_too_long);
            encoding.unwrap_or(error).placed(place, text)
        });
        let entry = Entry {
            ends_input: grid.is_err() && shape::holds_entries(text),
            ..Entry::new(value.id, place.line, grid)
        };
        self.buffer.consume(length);
        (entry, value.lacks_key)
    }

    fn take_line(&mut self, value: Value) -> io::Result<Item> {
        let end = self.buffer.line_end(0)?;
        let item = self.take(value, end);
        self.buffer.skip_line()?;
        Ok(item)
    }

    fn spans_lines(&self, end: usize) -> bool {
        memchr::memchr(b'\n', &self.buffer.held()[..end]).is_some()
    }

    fn unexpected(&self, what: &str) -> io::Error {
        self.refusal(ErrorAtOffset::expected(what, 0, &self.buffer.held()[..1]))
    }

    fn refusal(&self, error: ErrorAtOffset) -> io::Error {
        error.placed(self.buffer.place, self.buffer.held()).into()
    }
}
