//! Code beside a literal that makes the grid something other than the cells written in it.

use std::ops::Range;

use super::operators;
use super::syntax::line_before;
use crate::formats::error::{AmbiguousInput, ErrorAtOffset, Parsed, quote};
use crate::formats::number::starts_number;
use crate::solver::GridBuf;

/// Checks the text around `literal`, looking back no further than `from`.
pub fn check(text: &str, from: usize, literal: Range<usize>) -> Parsed<()> {
    let (before, after) = (&text[from..literal.start], &text[literal.end..]);
    if ends_in_row(before) || starts_with_row(after) {
        let message = "a row stands beside this grid, outside its brackets";
        return Err(ErrorAtOffset::malformed(literal.start, message));
    }
    let Some(operator) = operators::applied(text, literal.clone()) else {
        return Ok(());
    };
    let cause = "may change this grid, and code is not run; write out the cells you mean";
    Err(ErrorAtOffset::new(
        AmbiguousInput,
        literal.start,
        format!("{} {cause}", quote(operator)),
    ))
}

/// C and Go fill `int d[3][3] = {{1}}` with zeros, so a declared size must be the grid's.
pub fn check_declared(text: &str, literal: Range<usize>, grid: &GridBuf) -> Parsed<()> {
    let (rows, cols) = (grid.as_grid().rows(), grid.as_grid().cols());
    let Some([height, width]) = declared(text, literal.clone()) else {
        return Ok(());
    };
    let (height, width) = (
        height.parse().unwrap_or(rows),
        width.parse().unwrap_or(cols),
    );
    if (height, width) == (rows, cols) {
        return Ok(());
    }
    let message = format!("{height} x {width} is declared, but {rows} x {cols} is written");
    Err(ErrorAtOffset::new(AmbiguousInput, literal.start, message))
}

/// The sides in the `[2][3]`, `[][3]` or `[2,3]` before a literal's first brace.
fn declared(text: &str, literal: Range<usize>) -> Option<[&str; 2]> {
    let brace = literal.start + text[literal].find('{')?;
    let end = text[..brace].trim_end_matches([' ', '\t', '\n', '=']).len();
    let sides = line_before(text, end)
        .trim_end_matches(char::is_alphanumeric)
        .strip_suffix(']')?;
    let (front, last) = sides.rsplit_once('[')?;
    let (height, width) = match front.strip_suffix(']') {
        Some(front) => (front.rsplit_once('[')?.1, last),
        None => last.split_once(',')?,
    };
    Some([height.trim(), width.trim()])
}

fn ends_in_row(before: &str) -> bool {
    let row = before.trim_end_matches([' ', '\t', '\n', ',']);
    before[row.len()..].contains([',', '\n'])
        && row
            .strip_suffix([']', '}'])
            .is_some_and(|row| row.ends_with(char::is_numeric))
}

fn starts_with_row(after: &str) -> bool {
    let row = after
        .trim_start_matches([' ', '\t', '\n', ','])
        .strip_prefix(['[', '{']);
    row.is_some_and(|row| starts_number(row.trim_start()))
}
