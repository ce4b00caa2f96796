//! Signs that a text which reads well as grids was meant as something else.

use std::collections::HashSet;

use memchr::memmem;

use super::columns::Columns;
use super::error::{ErrorAtOffset, quote};
use super::unsupported::lines;
use crate::solver::Grid;

/// The first warning about a text in which these `grids` were found, each with its offset.
pub fn find(text: &[u8], grids: &[(usize, Grid<'_>)], columns: &Columns) -> Option<ErrorAtOffset> {
    let &(start, first) = grids.first()?;
    let line = lines(text).find(|(_, line)| names_layout(line) || gives_other_shape(line, first));
    if let Some((at, line)) = line {
        Some(other_layout(at, &quote(line)))
    } else if !text[start..].starts_with(b"[") && lists_entries(first) {
        Some(other_layout(
            start,
            "what may be a row and a column at the start of each line",
        ))
    } else {
        let message = "this literal may be another field of a record, but was read as a grid";
        let advice = "write JSON Lines or CSV, with the grids under `grid` or --grid-column";
        let at = second_in_a_line(text, grids).or_else(|| under_other_key(text, grids, columns))?;
        Some(ErrorAtOffset::ambiguous(at, message, advice))
    }
}

pub fn other_layout(at: usize, sign: &str) -> ErrorAtOffset {
    let message = format!("{sign} suggests another layout, but rows were read as rows");
    ErrorAtOffset::ambiguous(at, message, "write the full grid row by row")
}

/// Whether words suggest sparse entries or column order, as `row,col,value` does.
pub fn names_layout(words: &[u8]) -> bool {
    const WORDS: &str = "sparse columnmajor colmajor columnorder columnwise bycolumn fortran";
    const WHOLE: &str = "coo csr csc orderf rowcolval rowcolvalue rowcoldata rowcolumnvalue \
                         xyvalue ijvalue ijv ijx";
    let letters = words.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters: String = letters
        .map(|letter| char::from(letter.to_ascii_lowercase()))
        .collect();
    WORDS.split(' ').any(|word| letters.contains(word))
        || words.len() < 40 && WHOLE.split(' ').any(|whole| letters == whole)
}

/// Whether a line is a comment such as `# 3 4`, above twelve cells in another shape.
fn gives_other_shape(line: &[u8], grid: Grid<'_>) -> bool {
    let Some(comment) = line.strip_prefix(b"#").map(String::from_utf8_lossy) else {
        return false;
    };
    let numbers = comment
        .split(|c: char| !c.is_ascii_digit())
        .flat_map(str::parse);
    matches!(numbers.collect::<Vec<_>>()[..], [rows, cols] if is_reshaped(grid, rows, cols))
}

/// Whether a grid has as many cells as one of `rows` x `cols`, but all in one row or column.
pub fn is_reshaped(grid: Grid<'_>, rows: usize, cols: usize) -> bool {
    let (is_flat, cells) = (grid.rows().min(grid.cols()) == 1, grid.rows() * grid.cols());
    is_flat && rows.min(cols) > 1 && rows.checked_mul(cols) == Some(cells)
}

/// Whether each row could be a place of its own and the value there.
fn lists_entries(grid: Grid<'_>) -> bool {
    let (mut places, rows) = (HashSet::new(), grid.rows().min(1000));
    let is_new_place = |row| {
        let place = [0, 1].map(|col| grid.cell(row, col));
        place
            .iter()
            .all(|&at| (0..=grid.rows() as i64).contains(&at.into()))
            && places.insert(place)
    };
    grid.cols() == 3 && rows >= 4 && (0..rows).all(is_new_place)
}

/// Under a header, two literals on a line are two columns, and only one can be the grid.
fn second_in_a_line(text: &[u8], grids: &[(usize, Grid<'_>)]) -> Option<usize> {
    let (_, header) = lines(text).next()?;
    let has = |bytes: &[u8]| header.iter().any(|byte| bytes.contains(byte));
    let pair = grids
        .windows(2)
        .find(|pair| !text[pair[0].0..pair[1].0].contains(&b'\n'))?;
    (has(b",;|\t") && !has(b"[{(")).then_some(pair[1].0)
}

/// Where some literals stand under the key `grid`, the others are likely not grids.
fn under_other_key(text: &[u8], grids: &[(usize, Grid<'_>)], columns: &Columns) -> Option<usize> {
    let key = |start: usize| {
        let before = text[..start]
            .trim_ascii_end()
            .strip_suffix(b":")?
            .trim_ascii_end();
        before.strip_suffix(b"\"").or(before.strip_suffix(b"'"))
    };
    let is_other = |key: &[u8]| {
        !columns
            .grid_names()
            .any(|name| key.ends_with(name.as_bytes()))
    };
    let &(at, _) = grids
        .iter()
        .find(|(start, _)| key(*start).is_some_and(is_other))?;
    let keys = columns
        .grid_names()
        .flat_map(|name| [format!("{name}\":"), format!("{name}':")]);
    keys.into_iter()
        .any(|key| memmem::find(text, key.as_bytes()).is_some())
        .then_some(at)
}
