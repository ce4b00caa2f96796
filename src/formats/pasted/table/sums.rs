//! A row or column that sums up the others, and so may not be rooms at all.

use super::lines::Sheet;
use super::words::{is_label, is_one_of, is_series};
use crate::formats::builder::Builder;
use crate::formats::error::{Parsed, quote};

const SUMMARIES: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "all",
];

/// Checks the labels of the rows and of the columns; either may be empty.
pub fn check(sheet: Sheet<'_>, rows: &[&str], cols: &[&str], grid: &Builder) -> Parsed<()> {
    let cell = |row: usize, col: usize| i64::from(grid.cell(row, col));
    let row = summary(rows, || ends_in_sums(grid.rows, grid.cols, cell));
    let column = summary(cols, || {
        ends_in_sums(grid.cols, grid.rows, |col, row| cell(row, col))
    });
    let Some((label, kind)) = row.zip(Some("row")).or(column.zip(Some("column"))) else {
        return Ok(());
    };
    let message = format!("the {kind} {} may sum up the others", quote(label));
    let advice = "remove it, or remove the labels if it holds cells";
    Err(sheet.ambiguous(label, message, advice))
}

/// The label that names a summary in English, or that stands by the sums in any language.
fn summary<'a>(labels: &[&'a str], ends_in_sums: impl Fn() -> bool) -> Option<&'a str> {
    let last = labels
        .last()
        .filter(|last| is_label(last) && !is_series(labels) && ends_in_sums());
    labels
        .iter()
        .find(|label| is_one_of(SUMMARIES, label))
        .or(last)
        .copied()
}

/// Whether the last line is the sum of the others, in a grid too large for that to be chance.
fn ends_in_sums(lines: usize, length: usize, cell: impl Fn(usize, usize) -> i64) -> bool {
    let is_sum = |at| (0..lines - 1).map(|line| cell(line, at)).sum::<i64>() == cell(lines - 1, at);
    let is_nonzero = |at| cell(lines - 1, at) != 0;
    lines > 2 && length > 1 && (0..length).all(is_sum) && (0..length).any(is_nonzero)
}
