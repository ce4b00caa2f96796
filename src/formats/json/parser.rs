//! The syntax of JSON, as far as grids need it.
//!
//! Cells are read here, for speed and for errors that name them. Keys, ids and whatever else an
//! object holds are left to `serde_json`.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::nesting;
use crate::formats::builder::Builder;
use crate::formats::error::{ErrorAtOffset, Parsed, quote};
use crate::formats::integers::short_integers;
use crate::formats::number;
use crate::solver::GridBuf;

/// How pandas starts a column when it writes a table column by column, as it does by default.
pub const BY_COLUMN: &[u8] = br#"{"0":"#;

pub struct Parser<'a, 'b> {
    pub text: &'a [u8],
    pub at: usize,
    builder: &'b mut Builder,
}

impl<'a, 'b> Parser<'a, 'b> {
    pub fn new(text: &'a [u8], builder: &'b mut Builder) -> Self {
        Self {
            text,
            at: 0,
            builder,
        }
    }

    /// An object. `value` is given each key, and must read the value that stands next.
    pub fn members(
        &mut self,
        mut value: impl FnMut(&mut Self, Cow<'a, str>) -> Parsed<()>,
    ) -> Parsed<()> {
        self.expect(b'{', "an object")?;
        self.items(b'}', |parser| {
            if parser.peek() != Some(b'"') {
                return Err(parser.expected("a key in double quotes"));
            }
            let key = parser.string()?;
            parser.expect(b':', "`:`")?;
            parser.peek();
            value(parser, key)
        })
    }

    /// A grid as it is, in a string, or in the form of the service's requests.
    pub fn grid_member(&mut self) -> Parsed<GridBuf> {
        let start = self.at;
        let rest = &self.text[start..];
        if rest.starts_with(b"\"[") {
            let text = self.string()?;
            super::bare_grid(text.as_bytes(), self.builder)
                .map_err(|error| error.shifted(start + 1))
        } else if rest.starts_with(BY_COLUMN) {
            let advice = "pandas wrote this column by column, so write orient=\"records\"";
            Err(self.expected("a grid").hint(advice))
        } else if self.enter("\"rows\"") {
            let grid = self.rows(true)?;
            self.expect(b'}', "`}`")?;
            Ok(grid)
        } else {
            self.grid()
        }
    }

    pub fn grid(&mut self) -> Parsed<GridBuf> {
        self.rows(false)
    }

    /// A list of rows, each of which is `{"cells": [1, 2]}` if they are `wrapped`.
    fn rows(&mut self, wrapped: bool) -> Parsed<GridBuf> {
        let start = self.at;
        let first_comma = self.text[start..]
            .iter()
            .take(64)
            .position(|&byte| byte == b',');
        let is_spaced = first_comma.is_some_and(|at| self.text[start + at..].starts_with(b", "));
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
        if !is_inside {
            self.at = start;
        }
        is_inside
    }

    /// Reads one cell at least, and stops before the separator that follows the last.
    fn cells(&mut self, is_spaced: bool) -> Parsed<()> {
        let text = &self.text[self.at..];
        let (rest, is_row_done) = match is_spaced {
            true => short_integers(text, b", ", &mut self.builder.cells),
            false => short_integers(text, b",", &mut self.builder.cells),
        };
        self.at = self.text.len() - rest.len();
        if is_row_done { Ok(()) } else { self.any_cell() }
    }

    fn any_cell(&mut self) -> Parsed<()> {
        if self.peek() == Some(b'"') {
            let start = self.at;
            let text = self.string()?;
            return self.builder.push_text(start, text.trim());
        }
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
            if !is_first && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            is_first = false;
            item(self)?;
        }
        Ok(())
    }

    /// The string that stands next.
    fn string(&mut self) -> Parsed<Cow<'a, str>> {
        let json = self.any_value()?.get();
        Ok(if json.contains('\\') {
            serde_json::from_str::<String>(json)
                .unwrap_or_default()
                .into()
        } else {
            json.trim_matches('"').into()
        })
    }

    pub fn any_value(&mut self) -> Parsed<&'a RawValue> {
        self.peek();
        let rest = &self.text[self.at..];
        // `serde_json` follows brackets to any depth, so a run of cut-off lines would hold it up.
        if let [b'[' | b'{', ..] = rest
            && let Some(Err(error)) = nesting::measure(rest)
        {
            return Err(error.shifted(self.at));
        }
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
        let value = values.next().and_then(Result::ok);
        let value = value.ok_or_else(|| self.expected("valid JSON"))?;
        self.at += values.byte_offset();
        Ok(value)
    }

    /// Skips white space, and gives the byte after it.
    pub fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.text[self.at..].trim_ascii_start().len();
        self.text.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8, what: &str) -> Parsed<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.expected(what))
        }
    }

    pub fn expected(&self, what: &str) -> ErrorAtOffset {
        ErrorAtOffset::expected(what, self.at, &self.text[self.at..])
    }
}
