//! Telling index columns from cells.

use super::header::Table;
use super::lines::Line;
use super::words::{counts, counts_from, is_index_name, is_label, is_run, is_series};
use crate::formats::error::{ErrorAtOffset, Parsed};

const AS_CELLS: &str = "pass --no-header-row to read it as cells";

/// How many columns on the left are not cells. pandas adds one each time it saves a table.
pub fn width<'a>(table: &Table<'a>, names: &[&'a str], rows: &[Line<'a>]) -> Parsed<usize> {
    // Bounded, since each index column costs a pass over the rows.
    const MAX_WIDTH: usize = 8;

    let first_row = rows
        .first()
        .map(|row| table.fields(row))
        .unwrap_or_default();
    let column = table.column(rows, 0);
    if first_row.len() < 2 || column.is_empty() {
        return Ok(0);
    }
    let last_column = || table.column(rows, first_row.len() - 1);
    let has_labels = is_labels(&column, first_row[1], !names.is_empty())
        || table.header_row != Some(false) && table.sheet.quotes_only(&column, last_column);
    if names.is_empty() {
        return if has_labels {
            Ok(1)
        } else {
            check_unnamed(table, &column, first_row.len())
        };
    } else if !has_labels && !is_index(table, names, &column)? {
        return Ok(0);
    }
    for at in 1..names.len() - 1 {
        if at == MAX_WIDTH {
            return Err(maybe_index(table, names[at], "remove the index columns"));
        } else if is_series(&names[at..])
            || !is_index(table, &names[at..], &table.column(rows, at))?
        {
            return Ok(at);
        }
    }
    Ok(names.len() - 1)
}

/// Whether a column is words, or the `1.`, `2.` of a list.
fn is_labels(column: &[&str], first_cell: &str, has_header: bool) -> bool {
    // In `Row 1`, `Row 2` the labels are not the whole of the index.
    let differ = column
        .get(1)
        .map_or(has_header, |second| *second != column[0]);
    let list_numbers: Option<Vec<_>> = column
        .iter()
        .map(|field| field.strip_suffix(['.', ':', ')']))
        .collect();
    let is_list = !first_cell.contains('.') && list_numbers.is_some_and(|all| counts(&all));
    differ && (is_list || column.iter().all(|field| is_label(field)))
}

/// Whether the column under the first of `names` is an index.
fn is_index(table: &Table<'_>, names: &[&str], column: &[&str]) -> Parsed<bool> {
    let (name, others, is_told) = (names[0], &names[1..], table.header_row.is_some());
    let is_odd = is_series(others) && !is_series(names);
    // The `y` of `y,0,1,2`.
    let is_corner = is_label(name) && is_run(others);
    if (is_index_name(name) || is_corner) && (counts(column) || is_run(column)) {
        return Ok(true);
    }
    let may_count = is_corner || counts(column) && column.len() >= if is_odd { 2 } else { 3 };
    let advice = match (is_index_name(name), is_series(names)) {
        (true, _) if is_told => return Ok(true),
        (true, _) => "pass --header-row to skip it and the header, or fill in a name for it".into(),
        (_, is_series) if !may_count || is_series && is_told => return Ok(false),
        (_, true) => "name it `index` to skip it, or pass --header-row to read it as cells".into(),
        _ => format!("name it `index` to skip it, or remove the header and {AS_CELLS}"),
    };
    Err(maybe_index(table, name, &advice))
}

/// With no header to say so, numbers are never taken for an index.
fn check_unnamed(table: &Table<'_>, column: &[&str], width: usize) -> Parsed<usize> {
    let short_header = table
        .title
        .filter(|title| title.width > 1 && title.width + 1 == width);
    // Two rows that start with 0 and 1 are common, unless words above hint at a header.
    let is_long = column.len() > if table.title.is_some() { 1 } else { 2 };
    let may_be_index = match short_header {
        Some(header) => is_long && counts(column) || is_series(&table.fields(header)),
        None => is_long && counts_from(0, column),
    };
    if may_be_index && table.header_row != Some(false) {
        return Err(maybe_index(
            table,
            column[0],
            &format!("remove it, or {AS_CELLS}"),
        ));
    } else if short_header.is_some() && !table.sheet.is_spaced() {
        table.sheet.warn(
            column[0],
            "this column has no name, but was read as cells",
            "name it",
        );
    }
    Ok(0)
}

fn maybe_index(table: &Table<'_>, place: &str, advice: &str) -> ErrorAtOffset {
    table
        .sheet
        .ambiguous(place, "this column may be row numbers or cells", advice)
}
