//! Rows that read well as one grid, but may be something else.

use super::lines::{Line, Sheet, line_end};
use super::words::is_value;
use crate::formats::builder::Builder;
use crate::formats::error::Parsed;

/// A stray blank line is harmless, and so is a blank or a rule under every row. Anything else may
/// divide two grids, or the rows from their sums.
pub fn gaps(sheet: Sheet<'_>, rows: &[Line<'_>]) -> Parsed<()> {
    let advice = "remove it, or put a size line above each grid";
    let blocks = rows.chunk_by(|_, below| !below.after_blank && !below.after_rule);
    let mut later = blocks.skip_while(|block| block.len() == 1).skip(1);
    if let Some(block) = later.find(|block| block.len() > 1 || block[0].after_rule) {
        let message = "the blank line or rule above may end a grid";
        return Err(sheet.ambiguous(block[0].text, message, advice));
    } else if let Some(row) = rows.iter().skip(1).find(|row| row.after_comment) {
        sheet.warn(
            row.text,
            "the comment above may end a grid, but one grid was read",
            advice,
        );
    }
    Ok(())
}

/// People draw a wall as `#`, and a row that starts with one looks like a comment.
pub fn walls(sheet: Sheet<'_>, width: usize) {
    let is_cell = |field: &&str| is_value(field) || field.chars().all(|letter| letter == '#');
    let lines = sheet.text.split(line_end(sheet.text));
    for text in lines.filter(|line| line.trim_start().starts_with('#')) {
        let fields = sheet.fields(&Line {
            text,
            ..Line::default()
        });
        if fields.len() == width && fields.iter().all(is_cell) {
            let message = "this may be a row with a wall, but was skipped as a comment";
            return sheet.warn(text, message, "write a wall as a very low number");
        }
    }
}

/// A contest's grid whose line ends were lost on the way looks like one long row.
pub fn run_together(sheet: Sheet<'_>, first: &Line<'_>, grid: &Builder) -> Parsed<()> {
    let side = |row, col| i64::from(grid.cell(row, col).max(0));
    let is_sized = |row| side(row, 0) * side(row, 1) == grid.cols as i64 - 2;
    if grid.cols > 2 && (0..grid.rows).all(is_sized) {
        let (rows, cols) = (grid.cell(0, 0), grid.cell(0, 1));
        let message = format!("`{rows} {cols}` may be the grid's size or two of its cells");
        let advice = "put the size on a line of its own, or pass --no-header-row";
        if sheet.is_spaced() && grid.rows == 1 && rows.min(cols) > 1 {
            return Err(sheet.ambiguous(first.text, message, advice));
        }
        sheet.warn(
            first.text,
            &format!("{message}, and was read as cells"),
            advice,
        );
    }
    Ok(())
}
