//! Where a field of CSV ends, by RFC 4180. Spaces may stand around a field and its quotes.
//!
//! The `csv` crate never reports a bad quote, and copies each field out of the text that errors are
//! placed in.

use std::iter;
use std::ops::Range;

use super::error::{ErrorAtOffset, Parsed};

/// The separators, in the order in which they are tried.
pub const SEPARATORS: [u8; 4] = *b"\t;,|";

/// The first of the separators that a line holds outside quotes. A tab after another separator
/// only pads a field.
pub fn separator(line: &[u8]) -> Option<u8> {
    let is_paired = memchr::memchr_iter(b'"', line).count().is_multiple_of(2);
    let outside = || {
        let parts = line.split(|&byte| byte == b'"');
        parts.step_by(if is_paired { 2 } else { 1 })
    };
    SEPARATORS.into_iter().find(|&separator| {
        let separates = |piece: &[u8]| match piece {
            [.., b';' | b',' | b'|', b'\t'] => false,
            _ => piece.ends_with(&[separator]),
        };
        outside().any(|part| {
            part.split_inclusive(|&byte| byte == separator)
                .any(separates)
        })
    })
}

pub struct Field {
    /// Its text, without padding and outer quotes. A quote inside quotes is still doubled.
    pub inner: Range<usize>,
    pub is_quoted: bool,
    /// The offset of the separator or line end after it, or the length of the text.
    pub end: usize,
}

impl Field {
    pub fn text(&self, record: &[u8]) -> String {
        let text = String::from_utf8_lossy(&record[self.inner.clone()]);
        if self.is_quoted {
            text.replace("\"\"", "\"")
        } else {
            text.into()
        }
    }
}

/// The field at `start`. A space as the separator stands for any run of spaces and tabs.
pub fn field(text: &[u8], start: usize, separator: u8) -> Parsed<Field> {
    let open = after_padding(text, start, separator);
    if text.get(open) != Some(&b'"') {
        return Ok(unquoted(text, open, separator));
    }
    let bad_quote = |cause| {
        ErrorAtOffset::malformed(open, cause)
            .hint("write a quote inside quotes as \"\", not as \\\" (in Spark, set escape to \")")
    };
    let close =
        closing_quote(text, open + 1).ok_or_else(|| bad_quote("this quote is never closed"))?;
    let end = after_padding(text, close + 1, separator);
    let is_last = matches!(text.get(end), None | Some(b'\n'));
    let end = match separator {
        _ if is_last => end,
        b' ' if end > close + 1 => close + 1,
        _ if text[end] == separator => end,
        _ => return Err(bad_quote("the field goes on after its closing quote")),
    };
    Ok(Field {
        inner: open + 1..close,
        is_quoted: true,
        end,
    })
}

/// The fields of the record that starts `text`. One with a bad quote is given as it stands, for
/// callers that are only looking, or that will refuse it as a cell.
pub fn fields(text: &[u8], separator: u8) -> impl Iterator<Item = Field> {
    let mut next = Some(0);
    iter::from_fn(move || {
        let start = after_padding(text, next?, separator);
        let field =
            field(text, start, separator).unwrap_or_else(|_| unquoted(text, start, separator));
        let has_more = text.get(field.end).is_some_and(|&byte| byte != b'\n');
        next = has_more.then_some(field.end + 1);
        Some(field)
    })
}

/// The first quote from `from` on that is not one of a pair.
fn closing_quote(text: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr::memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

fn unquoted(text: &[u8], start: usize, separator: u8) -> Field {
    let rest = &text[start..];
    let length = match separator {
        b' ' => memchr::memchr3(b' ', b'\t', b'\n', rest),
        _ => memchr::memchr2(separator, b'\n', rest),
    };
    let field = &rest[..length.unwrap_or(rest.len())];
    Field {
        inner: start..start + field.trim_ascii_end().len(),
        is_quoted: false,
        end: start + field.len(),
    }
}

pub fn after_padding(text: &[u8], start: usize, separator: u8) -> usize {
    let is_padding = |byte: &&u8| **byte == b' ' || **byte == b'\t' && separator != b'\t';
    start + text[start..].iter().take_while(is_padding).count()
}
