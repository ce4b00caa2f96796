//! JSON and JSON Lines: an entry for each value, with only one of them held at a time.

mod frame;
mod members;
mod nesting;
mod value;

use std::{io, iter};

use super::entry::{Entries, Entry};
use super::error::{ErrorAtOffset, Place};
use super::{Context, buffer::Buffer, builder::Builder};
pub use frame::is_whole_line;
use nesting::{Nesting, ScanEnd};
pub use value::bare_grid;

const BOM: &[u8] = "\u{FEFF}".as_bytes();

struct Values {
    buffer: Buffer,
    context: Context,
    layout: Layout,
    builder: Builder,
    /// What is doubtful in one value tends to be so in all, so only the first gets a warning.
    has_warned: bool,
}

#[derive(Clone, Copy)]
enum Layout {
    /// The first value will tell.
    Unknown,
    /// Each line is one entry, whatever it holds, unless valid JSON runs on from it.
    Lines,
    /// Values spread over lines, as `jq` prints them.
    Spread,
    /// The items of the array that opens the buffer, or of one joined to it.
    Items { opened: Place, after_item: bool },
    /// An array has ended, and another may follow.
    Closed { spreads: bool },
}

pub fn read(buffer: Buffer, context: Context) -> Entries {
    let (layout, builder) = (Layout::Unknown, Builder::default());
    let mut values = Values {
        buffer,
        context,
        layout,
        builder,
        has_warned: false,
    };
    Box::new(iter::from_fn(move || values.read().transpose()))
}

impl Values {
    fn read(&mut self) -> io::Result<Option<Entry>> {
        while let Some(byte) = self.buffer.skip_blank()? {
            match (self.layout, byte) {
                (Layout::Unknown | Layout::Closed { .. }, b'[')
                    if opens_array(&mut self.buffer, 0)? =>
                {
                    self.layout = Layout::Items {
                        opened: self.buffer.place,
                        after_item: false,
                    };
                    self.buffer.consume(1);
                }
                (Layout::Unknown, b'[' | b'{') => self.layout = self.first_layout()?,
                (Layout::Spread, b'[' | b'{') => return self.framed().map(Some),
                (Layout::Items { opened, .. }, b']') => {
                    self.layout = Layout::Closed {
                        spreads: self.buffer.place.line > opened.line,
                    };
                    self.buffer.consume(1);
                }
                (Layout::Closed { spreads }, _) => {
                    self.layout = if spreads {
                        Layout::Spread
                    } else {
                        Layout::Lines
                    };
                }
                (
                    Layout::Items {
                        opened,
                        after_item: true,
                    },
                    b',',
                ) => {
                    self.layout = Layout::Items {
                        opened,
                        after_item: false,
                    };
                    self.buffer.consume(1);
                }
                (Layout::Items { opened, .. }, _) => {
                    self.layout = Layout::Items {
                        opened,
                        after_item: true,
                    };
                    return self.framed().map(Some);
                }
                _ => return self.line().map(Some),
            }
        }
        let Layout::Items { opened, .. } = self.layout else {
            return Ok(None);
        };
        self.layout = Layout::Spread;
        let error =
            ErrorAtOffset::malformed(0, "the array is never closed; is the input cut short?");
        Ok(Some(Entry::new(
            None,
            opened.line,
            Err(error.placed(opened, &[])),
        )))
    }

    /// Tells JSON Lines from values that spread over lines, by the first value.
    fn first_layout(&mut self) -> io::Result<Layout> {
        let (end, stop) = frame::next(&mut self.buffer, &self.context.options.columns, false)?;
        let value = self.buffer.held()[..end].trim_ascii_end();
        let second_line = memchr::memchr(b'\n', value).map(|at| &value[at + 1..]);
        let spreads = match stop {
            // It was cut short. Unless it is indented, each of its lines may be a cut-off one.
            Some(ScanEnd::LineEnd) => matches!(second_line, Some([b' ' | b'\t', ..])),
            _ => second_line.is_some(),
        };
        Ok(if spreads {
            Layout::Spread
        } else {
            Layout::Lines
        })
    }

    fn line(&mut self) -> io::Result<Entry> {
        let end = self.buffer.line_end(0)?;
        let entry = self.entry(end, "the line");
        if entry.grid.is_err()
            && end <= super::MAX_BYTES
            && let line @ [b'[' | b'{', ..] = &self.buffer.held()[..end]
            && Nesting::measure(line).is_none()
            && let Some(end) = frame::valid_end(&mut self.buffer)
        {
            // The line was not cut off: its value goes on below.
            let entry = self.entry(end, "the value");
            self.buffer.consume(end);
            return Ok(entry);
        }
        self.buffer.consume(end);
        self.buffer.skip_line()?;
        Ok(entry)
    }

    fn framed(&mut self) -> io::Result<Entry> {
        let is_item = matches!(self.layout, Layout::Items { .. });
        let (end, stop) = frame::next(&mut self.buffer, &self.context.options.columns, is_item)?;
        let entry = self.entry(end, "the value");
        self.buffer.consume(end);
        if matches!(stop, None | Some(ScanEnd::TooDeep)) {
            self.buffer.skip_line()?;
        }
        Ok(entry)
    }

    /// Reads the first `end` bytes held.
    fn entry(&mut self, end: usize, what: &str) -> Entry {
        let (text, place) = (&self.buffer.held()[..end], self.buffer.place);
        if end > super::MAX_BYTES {
            let error = ErrorAtOffset::too_long(what).placed(place, text);
            return Entry::new(None, place.line, Err(error));
        }
        // Files that were joined end to end keep their byte order marks.
        let text = text.strip_prefix(BOM).unwrap_or(text).trim_ascii_end();
        let columns = &self.context.options.columns;
        let (grid, members) = value::read(text, columns, &mut self.builder);
        let unwarned = grid.as_ref().ok().filter(|_| !self.has_warned);
        if let Some(warning) = unwarned.and_then(|grid| members.warning(grid.as_grid(), columns)) {
            self.has_warned = true;
            self.context.warn(warning.placed(place, text));
        }
        Entry::new(
            members.id,
            place.line,
            grid.map_err(|error| error.placed(place, text)),
        )
    }
}

/// The offset of the next visible byte, if the byte at `at` is `bracket`.
fn inside(buffer: &mut Buffer, at: usize, bracket: u8) -> io::Result<Option<usize>> {
    if buffer.peek(at) != Some(bracket) {
        return Ok(None);
    }
    Ok(buffer.visible(at + 1)?.map(|(at, _)| at))
}

pub fn opens_object(buffer: &mut Buffer, at: usize) -> io::Result<bool> {
    Ok(inside(buffer, at, b'{')?.is_some_and(|key| buffer.held()[key] == b'"'))
}

pub fn opens_array_of_objects(buffer: &mut Buffer, at: usize) -> io::Result<bool> {
    inside(buffer, at, b'[')?.map_or(Ok(false), |item| opens_object(buffer, item))
}

/// Whether an array of grids or objects, rather than one grid, starts at `at`.
pub fn opens_array(buffer: &mut Buffer, at: usize) -> io::Result<bool> {
    let Some(item) = inside(buffer, at, b'[')? else {
        return Ok(false);
    };
    let Some(row) = inside(buffer, item, b'[')? else {
        let is_null = inside(buffer, item, b'n')?.is_some_and(|at| buffer.held()[at] == b'u');
        let is_empty = inside(buffer, item, b'{')?.is_some_and(|at| buffer.held()[at] == b'}');
        return Ok(is_null || is_empty || opens_object(buffer, item)?);
    };
    let Some(cell) = inside(buffer, row, b'[')? else {
        return Ok(false);
    };
    // NumPy prints a stack with the same three brackets, but with no comma after a cell or row.
    let search = |bytes: &[u8]| bytes.iter().position(|byte| b"[], \n".contains(byte));
    let Some(end) = buffer.find(cell, search)? else {
        return Ok(false);
    };
    Ok(match buffer.visible(end)? {
        Some((close, b']')) => matches!(buffer.visible(close + 1)?, Some((_, b',' | b']'))),
        next => matches!(next, Some((_, b','))),
    })
}
