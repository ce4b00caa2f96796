//! Tables of numbers that read well as a grid, but may be something else.

use std::collections::HashSet;

use super::lines::Sheet;
use super::words::{is_label, is_one_of, is_series};
use crate::formats::builder::Builder;
use crate::formats::error::{Parsed, quote};

/// What spreadsheets and pandas call the rows and columns that they add.
const SUMMARIES: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "all",
];

/// For rows with no header to say what they hold: what else they may be.
pub fn other_reading(grid: &Builder) -> Option<&'static str> {
    if starts_with_sizes(grid) {
        Some("each line may start with the size of a grid of its own")
    } else if lists_places(grid) {
        Some("each line may be the row, the column and the value of one cell")
    } else {
        None
    }
}

fn starts_with_sizes(grid: &Builder) -> bool {
    let side = |row, col| grid.cell(row, col).max(0) as usize;
    let has_sides = |row| side(row, 0) * side(row, 1) == grid.cols - 2;
    let has_side = |row| side(row, 0) > 1 && side(row, 0).pow(2) == grid.cols - 1;
    grid.cols > 2 && ((0..grid.rows).all(has_sides) || (0..grid.rows).all(has_side))
}

fn lists_places(grid: &Builder) -> bool {
    let mut places = HashSet::new();
    let is_new_place = |row| {
        let place = [0, 1].map(|col| grid.cell(row, col));
        let is_inside = |&at: &i32| usize::try_from(at).is_ok_and(|at| at <= grid.rows);
        place.iter().all(is_inside) && places.insert(place)
    };
    grid.cols == 3 && grid.rows >= 4 && (0..grid.rows.min(1000)).all(is_new_place)
}

/// Whether the last row or the last column holds the sums of the others.
pub fn ends_in_sums(grid: &Builder) -> bool {
    last_row_sums(grid) > 2 || last_column_sums(grid) > 2
}

/// Refuses a row or column whose label says that it sums up the others, or that has a label of its
/// own and does. Either list of labels may be empty.
pub fn check_summaries(
    sheet: Sheet<'_>,
    rows: &[&str],
    cols: &[&str],
    grid: &Builder,
) -> Parsed<()> {
    let sides = [
        (rows, "row", last_row_sums as fn(&Builder) -> usize),
        (cols, "column", last_column_sums),
    ];
    for (labels, kind, sums) in sides {
        let named = labels.iter().find(|label| is_one_of(SUMMARIES, label));
        let last = labels
            .last()
            .filter(|last| is_label(last) && !is_series(labels) && sums(grid) > 1);
        if let Some(label) = named.or(last) {
            let message = format!("the {kind} {} may sum up the others", quote(label));
            let advice = "remove it, or remove the labels if it holds cells";
            return Err(sheet.ambiguous(label, message, advice));
        }
    }
    Ok(())
}

fn last_row_sums(grid: &Builder) -> usize {
    sums(grid.rows, grid.cols, |row, col| grid.cell(row, col))
}

fn last_column_sums(grid: &Builder) -> usize {
    sums(grid.cols, grid.rows, |col, row| grid.cell(row, col))
}

/// If the last line is the sum of the others, how many of its cells add up several terms. A cell
/// that only repeats another is too likely to be chance.
fn sums(lines: usize, length: usize, cell: impl Fn(usize, usize) -> i32) -> usize {
    let mut count = 0;
    for at in 0..length {
        let terms = (0..lines.saturating_sub(1)).map(|line| i64::from(cell(line, at)));
        if lines == 0 || terms.clone().sum::<i64>() != i64::from(cell(lines - 1, at)) {
            return 0;
        }
        count += usize::from(terms.filter(|&term| term != 0).count() > 1);
    }
    count
}
