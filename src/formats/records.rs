//! CSV with a whole grid in one field of each record, and perhaps its id in another.

use std::{io, iter, mem, ops::Range};

use serde_json::value::RawValue;

use super::buffer::Buffer;
use super::builder::Builder;
use super::columns::Columns;
use super::csv::{self, Splitter};
use super::entry::{Entries, Entry, Id, json_string};
use super::error::{ErrorAtOffset, Parsed, ReadError, quote};
use super::number::{self, BadNumber};
use super::{Context, MAX_BYTES, json, pasted};
use crate::solver::GridBuf;

const SEPARATORS: [u8; 3] = *b",;\t";
const BRACKETS: [char; 2] = ['[', '{'];
/// How far down the header may stand, below titles and blank lines.
const MAX_HEADER_LINE: usize = 16;
const MAX_HEADER_BYTES: usize = 1 << 20;

/// What the header says about the records below it.
pub struct Schema {
    separator: u8,
    width: usize,
    grid: usize,
    id: Option<usize>,
}

/// Looks for a header that names a column of grids. If there is none, nothing is consumed.
pub fn find_header(input: &mut Buffer, columns: &Columns) -> io::Result<Option<Schema>> {
    let mut start = 0;
    for _ in 0..MAX_HEADER_LINE {
        // An array of JSON may be one endless line.
        if matches!(input.visible(start)?, None | Some((_, b'[' | b'{'))) {
            break;
        }
        let end = input.line_end(start)?;
        let line = &input.held()[start..end];
        if line.len() > MAX_HEADER_BYTES || line.contains(&0) {
            break;
        }
        let has_bracket = line.contains(&b'[') || line.contains(&b'{');
        let (separator, names) = names(line);
        if let Ok((grid, id)) = columns.find(&names) {
            let schema = Schema {
                separator,
                width: names.len(),
                grid,
                id,
            };
            if columns.are_named() || has_grid_below(input, end, &schema)? {
                input.consume(input.held().len().min(end + 1));
                return Ok(Some(schema));
            }
        }
        // A row of cells is no title, and must not be passed over.
        let is_number = |word| number::parse(word) != Err(BadNumber::NotANumber);
        let mut words = names
            .iter()
            .flat_map(|name| name.split_whitespace())
            .peekable();
        if has_bracket || words.peek().is_some() && words.map(str::as_bytes).all(is_number) {
            break;
        }
        start = end + 1;
    }
    Ok(None)
}

/// For a text in which no header was found: says which column its first line lacks.
pub fn check_columns(text: &[u8], columns: &Columns) -> Result<(), ReadError> {
    let text = &text[..text.len().min(MAX_HEADER_BYTES)];
    let line = text
        .trim_ascii_start()
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    // A bare grid has no columns to name, as in JSON Lines.
    if line.starts_with(b"[") {
        Ok(())
    } else {
        columns.find(&names(line).1).map(drop)
    }
}

/// The separator that makes the most fields of a line, and those fields.
fn names(line: &[u8]) -> (u8, Vec<String>) {
    let line = String::from_utf8_lossy(line);
    let splits = SEPARATORS.map(|separator| (separator, csv::fields(&line, separator)));
    let best = splits
        .into_iter()
        .rev()
        .max_by_key(|(_, fields)| fields.len());
    let (separator, fields) = best.expect("there are separators");
    (
        separator,
        fields
            .into_iter()
            .map(|field| unquoted(field.trim()))
            .collect(),
    )
}

/// Tells a column named `grid` from a title, which has rows of cells or a literal below it. The
/// first records may lack their grids.
fn has_grid_below(input: &mut Buffer, mut start: usize, schema: &Schema) -> io::Result<bool> {
    let mut is_elsewhere = false;
    for _ in 0..MAX_HEADER_LINE {
        let Some((visible, _)) = input.visible(start)? else {
            break;
        };
        let end = input.line_end(visible)?;
        let line = String::from_utf8_lossy(&input.held()[start..end]);
        let fields = csv::fields(line.trim_start_matches('\n'), schema.separator);
        let field = fields.get(schema.grid).map_or("", |field| field.trim());
        if field.trim_start_matches('"').starts_with(BRACKETS)
            || schema.id.is_some() && field.contains(BRACKETS)
        {
            return Ok(schema.width > 1 || field.starts_with('"'));
        }
        is_elsewhere |= !field.is_empty() && line.contains(BRACKETS);
        start = end;
    }
    Ok(schema.id.is_some() && !is_elsewhere)
}

fn unquoted(field: &str) -> String {
    let inner = field
        .strip_prefix('"')
        .and_then(|field| field.strip_suffix('"'));
    inner.map_or_else(|| field.into(), |inner| inner.replace("\"\"", "\""))
}

pub fn read(buffer: Buffer, schema: Schema, context: Context) -> Entries {
    let splitter = Splitter::new(schema.separator);
    let mut records = Records {
        buffer,
        schema,
        splitter,
        builder: Builder::default(),
    };
    Box::new(iter::from_fn(move || records.read(&context).transpose()))
}

struct Records {
    buffer: Buffer,
    schema: Schema,
    splitter: Splitter,
    builder: Builder,
}

impl Records {
    fn read(&mut self, context: &Context) -> io::Result<Option<Entry>> {
        // One warning stands for a run of skipped lines.
        let (
            mut has_warned,
            &Schema {
                separator, width, ..
            },
        ) = (false, &self.schema);
        loop {
            let end = self.buffer.line_end(0)?;
            let line = &self.buffer.held()[..end];
            if self.buffer.held().is_empty() {
                return Ok(None);
            }
            let skipped = if line
                .iter()
                .all(|byte| *byte == b' ' || SEPARATORS.contains(byte))
            {
                (width == 1 || line.contains(&separator)).then_some("this empty record")
            } else if is_remark(line, separator) {
                // In a sentence, a space and more words follow a comma.
                let is_prose = |field: &[u8]| field.starts_with(b" ") && field.len() > 1;
                let is_fielded = !line.split(|&byte| byte == separator).skip(1).all(is_prose);
                (width > 1 && is_fielded).then_some("this comment, which may be a record,")
            } else {
                return self.record().map(Some);
            };
            if let Some(what) = skipped.filter(|_| !mem::replace(&mut has_warned, true)) {
                let message = format!("{what} was skipped, so it has no result and no index");
                context.warn(ErrorAtOffset::malformed(0, message).placed(self.buffer.place, line));
            }
            self.buffer.skip_line()?;
        }
    }

    /// Reads and consumes the record that starts the buffer.
    fn record(&mut self) -> io::Result<Entry> {
        self.splitter.restart();
        let has_ended = self
            .buffer
            .find(0, |bytes| self.splitter.scan(bytes))?
            .is_some();
        let end = self.splitter.finish(self.buffer.held(), has_ended);
        let (text, place) = (&self.buffer.held()[..end], self.buffer.place);
        let (schema, fields) = (&self.schema, &mut self.splitter.fields);
        let id = match end {
            ..=MAX_BYTES => schema
                .align(text, fields)
                .and_then(|()| id(text, schema.id, fields)),
            _ => Err(ErrorAtOffset::too_long("the record")),
        };
        let (id, grid) = match id {
            Ok(id) => (id, grid(text, fields.get(schema.grid), &mut self.builder)),
            Err(error) => (None, Err(error)),
        };
        let entry = Entry::new(
            id,
            place.line,
            grid.map_err(|error| error.placed(place, text)),
        );
        self.buffer.consume(end);
        self.buffer.skip_line().map(|()| entry)
    }
}

/// A comment or a code fence, but not a spreadsheet's `#N/A`, nor a record whose id is `#7`.
fn is_remark(line: &[u8], separator: u8) -> bool {
    match line.trim_ascii() {
        _ if line.contains(&separator) && line.contains(&b'[') => false,
        [b'#', b' ', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..] => true,
        [b'#', b'N', b'/', b'A', ..] | [b'#', .., b'!' | b'?'] => false,
        [b'#', ..] => !line.contains(&separator),
        _ => false,
    }
}

impl Schema {
    /// Leaves each field under its name. A grid without quotes has been split at its own commas.
    fn align(&self, text: &[u8], fields: &mut Vec<Range<usize>>) -> Parsed<()> {
        if fields.len() <= self.width {
            return Ok(());
        }
        let first = &text[fields[self.grid].clone()];
        let count = |brackets: &[u8]| first.iter().filter(|byte| brackets.contains(byte)).count();
        if !first.starts_with(b"\"") && count(b"[{") > count(b"]}") {
            let pieces = self.grid + 1..=self.grid + fields.len() - self.width;
            fields[self.grid].end = fields[*pieces.end()].end;
            fields.drain(pieces);
        } else if self.id.is_some() && fields[self.width..].iter().any(|field| !field.is_empty()) {
            let (found, width) = (fields.len(), self.width);
            let message =
                format!("the record has {found} fields; expected {width}, as in the header");
            return Err(ErrorAtOffset::malformed(0, message));
        }
        Ok(())
    }
}

/// CSV has no types, so an id is always a string, and `007` stays as it is.
fn id(text: &[u8], column: Option<usize>, fields: &[Range<usize>]) -> Parsed<Id> {
    let Some(field) = column.and_then(|column| fields.get(column)) else {
        return Ok(None);
    };
    let bytes = text[field.clone()].trim_ascii_end();
    let not_text = |_| ErrorAtOffset::malformed(field.start, format!("the id is {}", quote(bytes)));
    let id = unquoted(str::from_utf8(bytes).map_err(not_text)?);
    Ok(Some(if id.is_empty() {
        RawValue::NULL.to_owned()
    } else {
        json_string(id)
    }))
}

/// JSON, or else a literal, since pandas saves an array as NumPy prints it.
fn grid(text: &[u8], field: Option<&Range<usize>>, builder: &mut Builder) -> Parsed<GridBuf> {
    let field = field.cloned().unwrap_or_default();
    let (start, field) = match text[field.clone()].trim_ascii_end() {
        [b'"', inner @ .., b'"'] => (field.start + 1, inner),
        bare => (field.start, bare),
    };
    json::bare_grid(field, builder).or_else(|_| {
        let in_record = |error: ErrorAtOffset| ErrorAtOffset {
            at: start + error.at,
            ..error
        };
        pasted::lone_literal(field)
            .map_err(in_record)?
            .ok_or_else(|| pasted::no_grid(0))
    })
}
