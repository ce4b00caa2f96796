//! Rows of text, as people type them and as spreadsheets, pandas and contests write them.

mod ambiguity;
mod contest;
mod header;
mod index;
mod lines;
mod prose;
mod rows;
mod sums;
mod words;

use super::{Found, Warning};
use crate::formats::error::{EmptyGrid, ErrorAtOffset, Parsed, RaggedGrid, quote};
use crate::formats::{builder::Builder, number};
use contest::Case;
use header::Table;
use lines::{Line, Sheet};
pub use words::is_series;

pub fn read(text: &str, header_row: Option<bool>, warning: &Warning) -> Parsed<Vec<Found>> {
    let (sheet, mut lines) = Sheet::new(text, warning)?;
    lines.truncate(prose::start_of_remarks(sheet, &lines).unwrap_or(lines.len()));
    while lines.pop_if(|line| line.width == 0).is_some() {}
    let (titles, lines) = lines.split_at(prose::titles(sheet, &lines, header_row));
    if lines.is_empty() {
        let message = format!(
            "expected rows of numbers, found only {}",
            quote(text.trim())
        );
        return Err(sheet.error(EmptyGrid, text.trim_start(), message));
    }
    let title = titles.iter().rfind(|title| title.width > 0);
    let table = Table {
        sheet,
        lines,
        title,
        header_row,
        margin: header::margin(sheet, lines),
    };
    if header_row != Some(false)
        && let Some(cases) = parse_contest_layout(&table)?
    {
        let read = |case: &Case<'_>| {
            let (at, cells) = (
                sheet.offset(case.size_line.text),
                rows::read(sheet, case.lines, 0),
            );
            (
                at,
                cells.and_then(|it| {
                    Builder {
                        rows: case.rows,
                        cols: case.cols,
                        ..it
                    }
                    .finish(at)
                }),
            )
        };
        return Ok(cases.iter().map(read).collect());
    }

    let (names, rows) = table.header()?;
    let index_width = index::width(&table, &names, rows)?;
    let start = sheet.offset(rows.first().unwrap_or(&lines[0]).text);
    let is_unheaded = header_row.is_none() && rows.len() == lines.len();
    let may_have_header = is_unheaded && titles.iter().all(|it| it.width < 2);
    let mut builder = rows::read(sheet, rows, table.margin + index_width).map_err(|error| {
        if may_have_header {
            suggest_header(sheet, rows, error)
        } else {
            error
        }
    })?;
    if is_unheaded {
        ambiguity::run_together(sheet, &lines[0], &builder)?;
    }
    let labels = if index_width > 0 {
        table.column(rows, 0)
    } else {
        Vec::new()
    };
    sums::check(
        sheet,
        &labels,
        names.get(index_width..).unwrap_or_default(),
        &builder,
    )?;
    ambiguity::gaps(sheet, rows)?;
    ambiguity::walls(sheet, builder.cols);
    Ok(vec![(start, builder.finish(start))])
}

/// The cases, if the lines are laid out as in a programming contest.
fn parse_contest_layout<'a>(table: &Table<'a>) -> Parsed<Option<Vec<Case<'a>>>> {
    let (sheet, lines, first) = (table.sheet, table.lines, &table.lines[0]);
    let is_table = lines.iter().all(|line| line.width == first.width) && !first.text.contains('x');
    match contest::cases(sheet, lines) {
        _ if table.has_empty_corner() => Ok(None),
        Ok(_) if is_table && table.is_headed() => Ok(None),
        Ok(cases) if table.header_row.is_some() || !is_table => Ok(Some(cases)),
        // Contests seldom use commas, so `1,2` above one row is a row.
        Ok(cases) if sheet.is_spaced() || cases.iter().any(|case| case.rows > 1) => {
            let message = format!("{} may be a size line or a row", quote(first.text.trim()));
            Err(sheet.ambiguous(first.text, message, header::SETTLE))
        }
        Err(Some(misfit)) if lines[1].width != first.width => Err(misfit),
        _ => Ok(None),
    }
}

/// Names the option if the first row is what caused `error`, and is too odd for a row with a slip.
fn suggest_header(sheet: Sheet<'_>, rows: &[Line<'_>], error: ErrorAtOffset) -> ErrorAtOffset {
    let [first, second, ..] = rows else {
        return error;
    };
    let is_odd = match error.reason {
        RaggedGrid => error.at == sheet.offset(second.text),
        _ => sheet
            .fields(first)
            .iter()
            .all(|field| number::parse(field.as_bytes()).is_err()),
    };
    if is_odd && !first.text.contains('[') {
        return error.hint(&format!(
            "if {} is a header, pass --header-row",
            quote(first.text)
        ));
    }
    error
}
