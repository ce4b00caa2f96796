//! Chooses the one reader for a text. JSON and records are told as early as they can be, since a
//! pipe may be waiting, and the others once the whole text is there.

use std::io;

use super::buffer::Buffer;
use super::columns::Role;
use super::entry::Entries;
use super::error::{ErrorAtOffset, Place};
use super::pasted::Text;
use super::records::{self, Candidates, Header};
use super::{Format, Options, json, unsupported};

enum Start {
    Json,
    Records(Header),
    /// Neither of those, with the lines at the top of the text.
    Other(Candidates),
}

pub fn read(mut input: Buffer, options: &Options) -> io::Result<Entries> {
    let columns = &options.columns;
    let top = match start(&mut input, options)? {
        Start::Json => return json::read(input, columns.clone()),
        Start::Records(header) => return records::read(input, header),
        Start::Other(top) => top,
    };
    while input.fill()? {}
    if input.is_full() {
        unsupported::check_text(input.held())?;
        let what = "the text, which is not JSON or CSV with a column of grids,";
        return Err(refusal(ErrorAtOffset::too_long(what), &input));
    }
    let text = Text::new(input.held())?;
    let is_literal = match options.format {
        Some(format) => format == Format::Literal,
        None => text.has_literal(),
    };
    if is_literal && columns.needs_id() {
        Err(columns.missing(Role::Id, &[] as &[&str]).into())
    } else if is_literal {
        text.literals(options)
    } else if let Some(header) = top.header_alone(columns) {
        records::read(input, header)
    } else if columns.grid.is_some() || columns.needs_id() {
        Err(refusal(top.missing_column(0, columns), &input))
    } else {
        text.rows(options)
    }
}

/// Looks ahead, without consuming anything, for the first line that is JSON or a record.
fn start(input: &mut Buffer, options: &Options) -> io::Result<Start> {
    let mut top = Candidates::default();
    let first = match (options.format, input.visible(0)?) {
        (Some(Format::Json), _) => return Ok(Start::Json),
        (_, None) if !input.is_full() => return Ok(Start::Json),
        (Some(Format::Literal), _) | (_, None) => return Ok(Start::Other(top)),
        (_, Some((first, _))) => first,
    };
    if options.format.is_none() && opens_json(input, first, options.one_grid)? {
        return Ok(Start::Json);
    }
    // The first lines of JSON Lines may be bad ones. A single bare grid is left to the reader of
    // literals, which also takes the prose around it.
    let may_be_lines = options.format.is_none() && !options.one_grid;
    let may_be_records = options.header_row != Some(false);
    let mut is_announced = false;
    let mut start = 0;
    let is_json = loop {
        if may_be_lines
            && (json::opens_object(input, start)? || json::opens_array_of_objects(input, start)?)
        {
            break true;
        }
        let end = input.line_end(start)?;
        let line = &input.held()[start..end];
        let is_last = end == input.held().len();
        if is_last && input.is_full() {
            // Only JSON Lines and records can go on past a line that is too long.
            if let Some(header) = top.header_alone(&options.columns) {
                return Ok(Start::Records(header));
            }
            break may_be_lines && start <= first && unsupported::check_text(line).is_ok();
        }
        if let Some(bracket) = memchr::memchr3(b'[', b'{', b'(', line) {
            let is_grid = may_be_lines && !is_announced && json::is_grid_line(line);
            let header = top.header_for(start, line, &options.columns, is_grid);
            if let Some(header) = header.filter(|_| may_be_records) {
                unsupported::check_text(&input.held()[..end])?;
                return header
                    .map(Start::Records)
                    .map_err(|error| refusal(error, input));
            } else if is_grid {
                break true;
            } else if line[..bracket].trim_ascii_end().ends_with(b"=") {
                break false;
            }
        }
        if may_be_records && !json::starts_entry(line) {
            top.push(start, line, &options.columns);
        }
        if is_last {
            break false;
        } else if !line.trim_ascii().is_empty() {
            is_announced = announces(line.trim_ascii());
        }
        start = end + 1;
    };
    if !is_json {
        return Ok(Start::Other(top));
    }
    unsupported::check_before_json(&input.held()[..start])?;
    Ok(Start::Json)
}

/// Whether an object, or an array of entries, opens at offset `first`.
fn opens_json(input: &mut Buffer, first: usize, one_grid: bool) -> io::Result<bool> {
    // In a batch, keys in the wrong quotes or in none get JSON's error rather than lose their `id`.
    let is_key = |(_, byte): (usize, u8)| {
        b"\"}".contains(&byte) || !one_grid && (byte.is_ascii_alphabetic() || byte == b'\'')
    };
    let is_object = input.held()[first] == b'{' && input.visible(first + 1)?.is_some_and(is_key);
    Ok(is_object || json::opens_array(input, first)?)
}

/// Whether a line introduces the next one, as `dungeon =`, `Input:` and a code fence do.
fn announces(line: &[u8]) -> bool {
    matches!(line, [.., b'=' | b':' | b'('] | [b'`', b'`', b'`', ..])
}

fn refusal(error: ErrorAtOffset, input: &Buffer) -> io::Error {
    error.placed(Place::START, input.held()).into()
}
