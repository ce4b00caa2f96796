//! What a piece of JSON holds, told from its first brackets.

use std::io;

use serde::de::IgnoredAny;

use crate::formats::buffer::Buffer;

/// Whether an object or a grid, and not just a row, starts `text`.
pub fn starts_entry(text: &[u8]) -> bool {
    match text {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'[' | b']', ..]),
        _ => text.starts_with(b"{"),
    }
}

/// Whether `text` starts with an array of objects or grids, so that an error in its place stands
/// for all of them.
pub fn holds_entries(text: &[u8]) -> bool {
    text.strip_prefix(b"[")
        .is_some_and(|items| items.trim_ascii_start().starts_with(b"{") || items.starts_with(b"[["))
}

/// Whether a line is, from its first column, valid JSON that starts with a list of lists.
pub fn is_grid_line(line: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
    line.starts_with(b"[") && starts_entry(line) && values.all(|value| value.is_ok())
}

/// The offset of the next visible byte, if the byte at `at` is `bracket`.
fn inside(buffer: &mut Buffer, at: usize, bracket: u8) -> io::Result<Option<usize>> {
    if buffer.peek(at)? != Some(bracket) {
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
