//! Rows of text, as people type them and as spreadsheets, pandas and contests write them.
//!
//! A text is titles, then either a header and rows or grids under their sizes, and then remarks.

mod contest;
mod labels;
mod layout;
mod lines;
mod lookalikes;
mod rows;
mod words;

use super::Found;
use crate::formats::Options;
use crate::formats::error::{EmptyGrid, ErrorAtOffset, Parsed, RaggedGrid, quote};
use contest::Case;
use labels::{HEADER_FLAGS, Header};
use layout::Table;
use lines::{Line, Sheet};
use words::Tally;
pub use words::is_series;

pub fn read(text: &str, options: &Options) -> Parsed<Vec<Found>> {
    let sheet = Sheet::new(text)?;
    let lines = sheet.lines();
    let table = Table::new(sheet, &lines, options);
    let lines = table.before_remarks(&lines);
    let may_have_header = options.header_row != Some(false);

    if may_have_header && let Some(header) = table.plain_header(lines)? {
        return grid(&table, Some(&header), &lines[header.at + 1..]);
    }
    let start = table.after_titles(lines);
    let rows = &lines[start..];
    if rows.is_empty() || table.width == 0 {
        return Err(no_rows(sheet));
    }
    // A size line that is as wide as the rows may be one of them, so the header is sought first.
    let is_even = rows.iter().all(|row| row.width == rows[0].width) && !rows[0].text.contains('x');
    if may_have_header && !is_even {
        match contest::cases(sheet, rows) {
            Ok(cases) => return sized_grids(&table, &cases),
            Err(Some(misfit)) if options.header_row.is_none() && rows[0].width != rows[1].width => {
                if rows[0].width == 1 && rows[1..].iter().all(|row| row.width == table.width) {
                    return Err(misfit.hint("if the first line is a title, pass --header-row"));
                }
                return Err(misfit);
            }
            Err(_) => {}
        }
    }
    if let Some(header) = table.worded_header(lines, start)? {
        return grid(&table, Some(&header), &lines[header.at + 1..]);
    }
    if may_have_header
        && is_even
        && let Ok(cases) = contest::cases(sheet, rows)
    {
        if options.header_row == Some(true) {
            return sized_grids(&table, &cases);
        }
        // Contests seldom use commas, so `1,2` above one row is a row.
        if matches!(sheet.separator, b' ' | b'\t') || cases.iter().any(|case| case.rows > 1) {
            let message = format!("{} may be a size line or a row", quote(rows[0].text.trim()));
            return Err(sheet.ambiguous(rows[0].text, message, HEADER_FLAGS));
        }
    }
    match table.flagged_header(lines, start)? {
        Some(header) => grid(&table, Some(&header), &rows[1..]),
        None => grid(&table, None, rows),
    }
}

fn grid<'a>(
    table: &Table<'a>,
    header: Option<&Header<'a>>,
    rows: &[Line<'a>],
) -> Parsed<Vec<Found>> {
    let sheet = table.sheet;
    let first = rows.first().ok_or_else(|| no_rows(sheet))?;
    let start = sheet.offset(first.text);
    table.check_gaps(rows)?;
    let index_width = table.index_width(header, rows)?;
    let mut cells = match rows::read(sheet, rows, table.margin + index_width) {
        Ok(cells) => cells,
        Err(error) => {
            let is_unheaded = header.is_none() && table.header_row.is_none();
            let error = if is_unheaded {
                suggest_header(table, rows, error)
            } else {
                error
            };
            // With words among its rows, the text may hold several grids, or none.
            let is_one_grid = rows
                .iter()
                .map(|row| Tally::of(row.text))
                .all(|row| row.numbers >= row.words.max(1));
            return if is_one_grid {
                Ok(vec![(start, Err(error))])
            } else {
                Err(error)
            };
        }
    };
    table.check_walls(cells.cols)?;

    let row_labels = if index_width > 0 {
        table.column(rows, 0)
    } else {
        Vec::new()
    };
    let names = header.and_then(|header| header.names.get(index_width..));
    lookalikes::check_summaries(sheet, &row_labels, names.unwrap_or_default(), &cells)?;
    if table.header_row.is_none() {
        let flag = if header.is_some() {
            "--header-row"
        } else {
            "--no-header-row"
        };
        let doubt = match header {
            _ if lookalikes::ends_in_sums(&cells) => {
                Some("the last row or column may sum up the others")
            }
            None => lookalikes::other_reading(&cells),
            Some(_) => None,
        };
        if let Some(doubt) = doubt {
            let advice = format!("pass {flag} if these are all cells of one grid");
            return Err(sheet.ambiguous(first.text, doubt, &advice));
        }
    }
    Ok(vec![(start, cells.finish(start))])
}

fn sized_grids<'a>(table: &Table<'a>, cases: &[Case<'a>]) -> Parsed<Vec<Found>> {
    if table.index_column == Some(true) {
        let message = "this size line counts the first column among the cells";
        let advice = "remove it, or leave out --index-column";
        let size_line = cases[0].size_line.text;
        return Err(table.sheet.ambiguous(size_line, message, advice));
    }
    let read = |case: &Case<'a>| {
        let at = table.sheet.offset(case.size_line.text);
        let grid = rows::read(table.sheet, case.lines, table.margin).and_then(|mut cells| {
            cells.rows = case.rows;
            cells.cols = case.cols;
            cells.finish(at)
        });
        (at, grid)
    };
    Ok(cases.iter().map(read).collect())
}

fn no_rows(sheet: Sheet<'_>) -> ErrorAtOffset {
    let text = sheet.text.trim_start();
    let message = format!(
        "expected rows of numbers, found only {}",
        quote(text.trim_end())
    );
    sheet.error(EmptyGrid, text, message)
}

/// Names the flag if the first row caused `error`, and is too odd for a row with a slip.
fn suggest_header<'a>(table: &Table<'a>, rows: &[Line<'a>], error: ErrorAtOffset) -> ErrorAtOffset {
    let [first, second, ..] = rows else {
        return error;
    };
    let tally = Tally::of(first.text);
    let is_title = tally.words > 0 || first.width == 1 && second.width > 1;
    let second = table.sheet.offset(second.text);
    let is_odd = match error.reason {
        RaggedGrid => error.at == second && is_title,
        _ => error.at < second && (is_title || tally.numbers == 0),
    };
    if !is_odd || first.text.contains('[') {
        return error;
    }
    let first = quote(first.text.trim());
    error.hint(&format!(
        "if {first} is a title or a header, pass --header-row"
    ))
}
