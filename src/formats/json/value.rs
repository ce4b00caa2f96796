//! One JSON value: a grid, or an object that holds one.
//!
//! Cells are read here, for speed and for errors that name them. Keys, ids and whatever else an
//! object holds are left to `serde_json`.

use serde_json::value::RawValue;

use super::members::Members;
use super::nesting::{MAX_DEPTH, Nesting, ScanEnd};
use crate::formats::builder::Builder;
use crate::formats::columns::Columns;
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed, quote};
use crate::formats::integers::short_integers;
use crate::formats::number;
use crate::solver::GridBuf;

/// A grid, and as much of the object around it as could be made out.
type Value<'a> = (Parsed<GridBuf>, Members<'a>);

pub fn read<'a>(text: &'a [u8], columns: &Columns, builder: &mut Builder) -> Value<'a> {
    let (mut parser, mut members) = (
        Parser {
            text,
            at: 0,
            builder,
        },
        Members::default(),
    );
    let grid = match parser.peek() {
        Some(b'{') => parser.object(columns, &mut members),
        Some(b'[') => parser.grid(),
        _ => Err(parser.expected("a grid or an object")),
    };
    let grid = grid.and_then(|grid| parser.end("the end of the line").map(|()| grid));
    (
        grid.map_err(|error| too_deep(text, 0).unwrap_or_else(|| hinted(error, text))),
        members,
    )
}

/// A text that is one grid and nothing else, as in a field of a table.
pub fn bare_grid(text: &[u8], builder: &mut Builder) -> Parsed<GridBuf> {
    let mut parser = Parser {
        text,
        at: 0,
        builder,
    };
    let grid = parser.grid()?;
    parser.end("the end of the grid").map(|()| grid)
}

struct Parser<'a, 'b> {
    text: &'a [u8],
    at: usize,
    builder: &'b mut Builder,
}

impl<'a> Parser<'a, '_> {
    fn object(&mut self, columns: &Columns, found: &mut Members<'a>) -> Parsed<GridBuf> {
        let start = self.at;
        self.expect(b'{', "an object")?;
        let members = self.items(b'}', |parser| parser.member(columns, found));
        let grid = found.grid.take().transpose()?;
        members?;
        match grid.ok_or_else(|| found.split_data()) {
            Ok(grid) => Ok(grid),
            Err(Some(at)) if columns.grid.is_none() => Parser {
                text: self.text,
                at: at?,
                builder: self.builder,
            }
            .grid(),
            _ => {
                let keys: Vec<_> = columns.grid_names().map(|key| format!("{key:?}")).collect();
                let message = format!("the object has no {}", keys.join(" or "));
                Err(ErrorAtOffset::malformed(start, message))
            }
        }
    }

    fn member(&mut self, columns: &Columns, found: &mut Members<'a>) -> Parsed<()> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let (key_at, key) = (self.at, self.any_value()?.get());
        let key = match key.contains('\\') {
            true => &serde_json::from_str::<String>(key).unwrap_or_default(),
            false => key.trim_matches('"'),
        };
        self.expect(b':', "`:`")?;
        self.peek();
        let start = self.at;
        let twice = |what| Err(ErrorAtOffset::malformed(key_at, format!("a second {what}")));
        if columns.grid_names().any(|name| name == key) {
            if found.grid.is_some() {
                return twice("grid in one object");
            } else if found.grid.insert(self.grid_member()).is_err() {
                // Step over the bad grid, since the id may come after it.
                let length = Nesting::measure(&self.text[start..]).map(|(length, _)| length);
                self.at = length.map_or(self.text.len(), |length| start + length);
            }
        } else if key == columns.id_name() {
            if found.id.is_some() {
                return twice("id in one object");
            }
            found.id = Some(self.id()?);
        } else {
            let value = self.any_value()?;
            too_deep(&self.text[..self.at], start).map_or(Ok(()), Err)?;
            found.note(key, start, value);
        }
        Ok(())
    }

    fn id(&mut self) -> Parsed<Box<RawValue>> {
        let (start, id) = (self.at, self.any_value()?);
        match id.get().as_bytes() {
            [b'"' | b'-' | b'0'..=b'9', ..] | b"null" => Ok(id.to_owned()),
            other => Err(ErrorAtOffset::expected(
                "a string or a number as the id",
                start,
                other,
            )),
        }
    }

    /// A grid as it is, in a string, or in the form of the service's requests.
    fn grid_member(&mut self) -> Parsed<GridBuf> {
        let start = self.at;
        if self.text[start..].starts_with(b"\"[") {
            let text: String = serde_json::from_str(self.any_value()?.get()).unwrap_or_default();
            let in_string = |error: ErrorAtOffset| ErrorAtOffset {
                at: start + 1 + error.at,
                ..error
            };
            bare_grid(text.as_bytes(), self.builder).map_err(in_string)
        } else if self.enter("\"rows\"") {
            let grid = self.rows(true)?;
            self.expect(b'}', "`}`").map(|()| grid)
        } else {
            self.grid()
        }
    }

    fn grid(&mut self) -> Parsed<GridBuf> {
        self.rows(false)
    }

    /// A list of rows, each of which is `{"cells": [1, 2]}` if they are `wrapped`.
    fn rows(&mut self, wrapped: bool) -> Parsed<GridBuf> {
        let start = self.at;
        let first_comma = memchr::memchr(b',', &self.text[start..]).map(|at| start + at);
        let is_spaced = first_comma.is_some_and(|at| self.text[at..].starts_with(b", "));
        self.builder.clear();
        self.expect(b'[', "a grid such as [[1,2],[3,4]]")?;
        self.items(b']', |parser| {
            parser.peek();
            let start = parser.at;
            if wrapped && !parser.enter("\"cells\"") {
                return Err(parser.expected("a row such as {\"cells\":[1,2]}"));
            }
            parser.expect(b'[', "a row such as [1,2]")?;
            parser.items(b']', |parser| parser.cells(is_spaced))?;
            if wrapped {
                parser.expect(b'}', "`}`")?;
            }
            parser.builder.end_row(start)
        })?;
        self.builder.finish(start)
    }

    /// Steps into an object that starts with `key`, if one comes next.
    fn enter(&mut self, key: &str) -> bool {
        let start = self.at;
        let is_inside =
            self.eat(b'{') && self.any_value().is_ok_and(|it| it.get() == key) && self.eat(b':');
        self.at = if is_inside { self.at } else { start };
        is_inside
    }

    fn expect(&mut self, byte: u8, what: &str) -> Parsed<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.expected(what))
        }
    }

    fn end(&mut self, what: &str) -> Parsed<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected(what)))
    }

    /// Reads one cell at least, and stops before the separator that follows the last.
    fn cells(&mut self, is_spaced: bool) -> Parsed<()> {
        let (text, cells) = (&self.text[self.at..], &mut self.builder.cells);
        let (rest, is_row_done) = match is_spaced {
            true => short_integers(text, b", ", cells),
            false => short_integers(text, b",", cells),
        };
        self.at = self.text.len() - rest.len();
        if is_row_done { Ok(()) } else { self.any_cell() }
    }

    fn any_cell(&mut self) -> Parsed<()> {
        self.peek();
        let rest = &self.text[self.at..];
        let length = rest.iter().position(|byte| b",]}[ \t\r\n".contains(byte));
        let token = &rest[..length.unwrap_or(rest.len())];
        if token.is_empty() && !rest.starts_with(b",") {
            return Err(self.expected("a number"));
        }
        let cell = number::parse(token).map_err(|bad| bad.error(self.at, token))?;
        let is_json = matches!(token, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
        if !is_json || token.ends_with(b".") || number::is_zero_padded(token) {
            let message = format!("{} is not how JSON writes a number", quote(token));
            return Err(ErrorAtOffset::malformed(self.at, message));
        }
        self.builder.cells.push(cell);
        self.at += token.len();
        Ok(())
    }

    /// The rest of a list or an object, up to the bracket that closes it.
    fn items(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let mut is_first = true;
        while !self.eat(close) {
            if !std::mem::take(&mut is_first) && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            item(self)?;
        }
        Ok(())
    }

    fn any_value(&mut self) -> Parsed<&'a RawValue> {
        let rest = &self.text[self.at..];
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next().and_then(Result::ok);
        let value = value.ok_or_else(|| self.expected("valid JSON"))?;
        self.at += values.byte_offset();
        Ok(value)
    }

    /// Skips white space, and gives the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.text[self.at..].trim_ascii_start().len();
        self.text.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> ErrorAtOffset {
        ErrorAtOffset::expected(what, self.at, &self.text[self.at..])
    }
}

/// By default pandas writes a table column by column, as `{"grid":{"0":…,"1":…}}`.
fn hinted(error: ErrorAtOffset, text: &[u8]) -> ErrorAtOffset {
    let is_by_column = text
        .get(error.at..)
        .is_some_and(|rest| rest.starts_with(br#"{"0":"#));
    let hint = "this table is written column by column, so write orient=\"records\"";
    if is_by_column {
        error.hint(hint)
    } else {
        error
    }
}

fn too_deep(text: &[u8], start: usize) -> Option<ErrorAtOffset> {
    let (at, ScanEnd::TooDeep) = Nesting::measure(&text[start..])? else {
        return None;
    };
    let message = format!("brackets nest deeper than the limit of {MAX_DEPTH}");
    Some(ErrorAtOffset::new(LimitExceeded, start + at, message))
}
