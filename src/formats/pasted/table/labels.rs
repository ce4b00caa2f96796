//! Telling a header and an index column from cells. Nothing that could be a cell is dropped on a
//! guess.

use super::contest;
use super::layout::{Table, ends_in_colon};
use super::lines::{Line, SAMPLE_LINES};
use super::words::{
    Tally, counts_from, is_coordinates, is_count, is_index_name, is_label, is_numbering, is_series,
};
use crate::formats::error::{ErrorAtOffset, Parsed, RaggedGrid, quote};
use crate::formats::number::is_number;
use crate::solver::counted;

pub const HEADER_FLAGS: &str =
    "pass --header-row to skip it, or --no-header-row to read it as cells";
const INDEX_FLAGS: &str =
    "pass --index-column to skip it, or --no-index-column to read it as cells";
/// pandas adds an index column each time it saves a table. Each costs a pass over the rows.
const MAX_CORNERS: usize = 8;

/// What the first row or the first column holds.
#[derive(PartialEq, Eq)]
enum Edge {
    Labels,
    Cells,
    Doubt,
}

pub struct Header<'a> {
    /// The place of its last line.
    pub at: usize,
    /// One for each field of a row.
    pub names: Vec<&'a str>,
    /// How many of the first names stand over an index, and not over cells.
    corners: usize,
    /// Whether it has no field for the first column, as when pandas prints and R writes.
    is_short: bool,
}

impl<'a> Table<'a> {
    /// The one rule for both edges. `second` is the row or column next to `first`.
    fn edge(&self, first: &[&'a str], second: &[&'a str]) -> Edge {
        // R quotes its labels, and a list has a point after each number.
        let is_set_off = |test: &dyn Fn(&&str) -> bool| {
            first.iter().all(test)
                && !second.is_empty()
                && !second.iter().skip(1).chain(second.last()).any(test)
        };
        let is_quoted = is_set_off(&|field| self.sheet.is_quoted(field));
        let is_listed =
            is_set_off(&|field| field.contains('.')) && first.iter().all(|it| it.ends_with('.'));
        let is_numbered = first.len() > 2 && is_numbering(first);
        if is_series(first) || (is_quoted || is_listed) && is_count(first) {
            Edge::Labels
        } else if is_quoted || is_numbered && !second.is_empty() && counts_from(second).is_none() {
            Edge::Doubt
        } else {
            Edge::Cells
        }
    }

    /// The header that needs no flag: a series, or numbers beside a corner. Whatever stands above
    /// it is a title, unless it is a whole row of numbers.
    pub fn plain_header(&self, lines: &[Line<'a>]) -> Parsed<Option<Header<'a>>> {
        for (at, line) in lines.iter().enumerate().take(SAMPLE_LINES) {
            let mut header = self.header_at(lines, at);
            // pandas prints the name of an index on a line of its own, under the header.
            if let [name, _, ..] = &lines[at + 1..]
                && self.is_spaced()
                && header.is_short
                && name.width == 1
                && is_label(name.text.trim())
            {
                header.at += 1;
            }
            if let Some(corners) = self.plain_corners(&header, line, &lines[header.at + 1..]) {
                header.corners = corners;
                return self.checked(header, lines).map(Some);
            } else if Tally::of(line.text).is_row_of_numbers() {
                break;
            }
        }
        Ok(None)
    }

    fn plain_corners(
        &self,
        header: &Header<'a>,
        line: &Line<'a>,
        rows: &[Line<'a>],
    ) -> Option<usize> {
        let names = &header.names[..];
        let below = self.fields(rows.first()?);
        let index_names = names.iter().take_while(|name| is_index_name(name)).count();
        if index_names > MAX_CORNERS || is_coordinates(names) {
            return None;
        }
        // One corner may have any name.
        let most = index_names + usize::from(names.get(index_names).is_some_and(|it| is_label(it)));
        if let Some(corners) = (0..=most).find(|&corners| is_series(&names[corners..])) {
            return Some(corners);
        }
        let numbers = &names[index_names..];
        if numbers.is_empty()
            || !numbers.iter().all(|name| is_number(name))
            || names.len() != below.len()
        {
            return None;
        }
        let edge = self.edge(numbers, &below[index_names..]);
        let is_header = if edge == Edge::Labels || index_names == 0 {
            edge == Edge::Labels
        } else {
            // A `#` in the corner may be a wall, and a missing corner may belong to a size line.
            let indent = |line: &Line<'_>| line.text.len() - line.text.trim_start().len();
            let is_printed =
                indent(line) > indent(&rows[0]) && (indent(line) > 1 || numbers[0] == "0");
            let index = self.column(rows, 0);
            let is_indexed = is_count(&index) || names[0].is_empty() && are_labels(&index);
            let is_numbered = numbers.len() > 1 && is_numbering(numbers);
            let is_quoted =
                numbers.iter().all(|name| self.sheet.is_quoted(name)) && edge == Edge::Doubt;
            match names[0] {
                _ if header.is_short => is_printed && is_indexed,
                corner if corner == below[0] => false,
                "#" => is_numbered,
                _ => is_indexed || is_numbered || is_quoted,
            }
        };
        is_header.then_some(index_names)
    }

    /// The header among the titles, which end at `start`. Words other than a series may name the
    /// fields of some other table, so they need the flag.
    pub fn worded_header(&self, lines: &[Line<'a>], start: usize) -> Parsed<Option<Header<'a>>> {
        let rows = &lines[start..];
        let may_name_columns = |&at: &usize| {
            let line = &lines[at];
            let header = self.header_at(lines, at);
            let count = header.names.len() - usize::from(header.is_short);
            if ends_in_colon(line) || self.is_phrase(line) {
                false
            } else if self.is_spaced() {
                // Any title has spaces in it, so here a header must fit the rows and touch them.
                let fits = count == self.width || header.is_short && self.is_over_index(line, rows);
                fits && at + 1 == start && !rows[0].after_blank
            } else {
                count == self.width || line.width > 1 && count + 1 >= self.width
            }
        };
        let Some(at) = (start.saturating_sub(SAMPLE_LINES)..start).rfind(may_name_columns) else {
            return Ok(None);
        };
        if self.header_row != Some(true) {
            return Err(self.other_table(&lines[at]));
        } else if self.is_spaced() && self.first_row_edge(rows) == Edge::Doubt {
            return Err(self.two_headers(&rows[0]));
        }
        self.checked(self.header_at(lines, at), lines).map(Some)
    }

    /// Whether words that are one fewer than the columns may leave the first of them unnamed.
    fn is_over_index(&self, line: &Line<'a>, rows: &[Line<'a>]) -> bool {
        let index = self.column(rows, 0);
        if line.width > 1 {
            return line.text.starts_with([' ', '"']) || is_count(&index);
        }
        // One word is a title, unless it stands aside as in a print of one column.
        line.text.starts_with(' ') && is_label(line.text.trim()) && counts_from(&index).is_some()
    }

    /// The header, if it is the line at `start`, which may also be a row.
    pub fn flagged_header(&self, lines: &[Line<'a>], start: usize) -> Parsed<Option<Header<'a>>> {
        let rows = &lines[start..];
        let fields = self.fields(&rows[0]);
        match self.header_row {
            None if self.first_row_edge(rows) == Edge::Doubt => {
                let message = format!(
                    "{} may be column numbers or a row",
                    quote(rows[0].text.trim())
                );
                return Err(self.sheet.ambiguous(rows[0].text, message, HEADER_FLAGS));
            }
            None if rows.len() > 1 && are_labels(&fields) => return Err(self.other_table(&rows[0])),
            None | Some(false) => return Ok(None),
            Some(true) => {}
        }
        // The flag may be meant for the words above, which do not fit the columns.
        let is_plain_row = fields.iter().all(|it| is_number(it))
            && fields.len() == self.width
            && !is_count(&fields);
        if is_plain_row && lines[..start].last().is_some_and(|title| title.width > 1) {
            return Err(self.two_headers(&rows[0]));
        }
        let mut header = self.header_at(lines, start);
        let is_title = rows[0].width == 1 || Tally::of(rows[0].text).words > 0;
        let is_size = contest::sizes(&rows[0]) == Some([self.width, rows.len() - 1]);
        if is_size || is_title && (header.is_short || header.names.len() != self.width) {
            header.names.clear();
            header.corners = 0;
            return Ok(Some(header));
        }
        self.checked(header, lines).map(Some)
    }

    fn first_row_edge(&self, rows: &[Line<'a>]) -> Edge {
        let [first, second, ..] = rows else {
            return Edge::Cells;
        };
        let names = self.fields(first);
        let below = self.fields(second);
        // Two numbers are enough where pandas would start, or where Markdown puts a header.
        let is_ruled_off = second.after_rule && !first.after_rule;
        let is_short_count = match counts_from(&names) {
            Some(0) => names.len() == 2 && counts_from(&below) != Some(2),
            Some(1) => names.len() > 1 && is_ruled_off,
            _ => false,
        };
        let is_beside_corner = names.len() > 2 && is_label(names[0]) && is_numbering(&names[1..]);
        if is_short_count || is_beside_corner || self.edge(&names, &below) != Edge::Cells {
            Edge::Doubt
        } else {
            Edge::Cells
        }
    }

    /// The line at `at`, taken as a header.
    fn header_at(&self, lines: &[Line<'a>], at: usize) -> Header<'a> {
        let line = &lines[at];
        let mut names = self.fields(line);
        // In aligned columns a name may hold a space, as `Col 1` does.
        let aligned = line
            .text
            .split("  ")
            .map(str::trim)
            .filter(|name| !name.is_empty());
        if self.is_spaced() && names.len() > self.width && aligned.clone().count() > 1 {
            names = aligned.collect();
        }
        let is_padded = !self.is_spaced()
            && self.margin == 0
            && line.text.as_bytes().ends_with(&[self.sheet.separator]);
        let is_short = names.len() + 1 == self.width && !is_padded;
        if is_short {
            names.insert(0, &line.text[..0]);
        }
        // A word before numbers is a corner, but `Level 12` is only a title.
        let are_numbers = |rest: &[&str]| {
            (rest.len() > 1 || is_count(rest)) && rest.iter().all(|name| is_number(name))
        };
        let corners = match &names[..] {
            [corner, rest @ ..] if is_label(corner) && are_numbers(rest) => 1,
            _ => names.iter().take_while(|name| is_index_name(name)).count(),
        };
        Header {
            at,
            corners: corners.min(names.len().saturating_sub(1)).min(MAX_CORNERS),
            names,
            is_short,
        }
    }

    /// A name over no cells shows that cells are missing.
    fn checked(&self, header: Header<'a>, lines: &[Line<'a>]) -> Parsed<Header<'a>> {
        let Some(row) = lines.get(header.at + 1) else {
            return Ok(header);
        };
        let found = self.fields(row).len();
        let expected = header.names.len();
        if found < expected || found > expected + 1 {
            let message = format!(
                "row 1 has {}; expected {expected}, as in the header",
                counted(found, "cell")
            );
            return Err(self.sheet.error(RaggedGrid, row.text, message));
        }
        Ok(header)
    }

    /// How many columns on the left are not cells.
    pub fn index_width(&self, header: Option<&Header<'a>>, rows: &[Line<'a>]) -> Parsed<usize> {
        let corners = header.map_or(0, |header| header.corners);
        match self.index_column {
            Some(true) => return Ok(corners.max(1)),
            Some(false) => return Ok(0),
            None => {}
        }
        let doubt = |column: &[&str]| {
            let message = format!(
                "the column from {} may be labels or cells",
                quote(column[0])
            );
            Err(self.sheet.ambiguous(column[0], message, INDEX_FLAGS))
        };
        if let Some(header) = header.filter(|_| corners > 0) {
            let numbers = &header.names[corners..];
            let is_numbered = numbers.len() > 1 && is_count(numbers);
            for at in 0..corners {
                let column = self.column(rows, at);
                let is_index = if header.is_short && at == 0 {
                    self.is_unnamed_index(&column)
                } else {
                    is_index_name(header.names[at]) || is_numbered
                };
                if !(column.is_empty() || is_index || is_series(&column) || are_labels(&column)) {
                    return doubt(&column);
                }
            }
            return Ok(corners);
        }
        let first = self.column(rows, 0);
        let second = self.column(rows, 1);
        let has_corner = header.is_some_and(|it| !it.names.is_empty() && !is_series(&it.names));
        match self.edge(&first, &second) {
            _ if second.is_empty() || first[0].contains('=') => Ok(0),
            Edge::Labels => Ok(1),
            _ if are_labels(&first) && has_corner => Ok(1),
            // They may be marks for the start and for walls, so they cannot be read as cells either.
            _ if are_labels(&first) && second.iter().any(|it| is_number(it)) => {
                let message = format!("{} is not a number, and may be a label", quote(first[0]));
                Err(self.sheet.ambiguous(
                    first[0],
                    message,
                    "pass --index-column to skip the first column",
                ))
            }
            Edge::Doubt => doubt(&first),
            Edge::Cells => Ok(0),
        }
    }

    /// One label is too few to count, so those that R gives to a first row are listed.
    fn is_unnamed_index(&self, column: &[&str]) -> bool {
        is_count(column)
            || matches!(column, ["1" | "[1,]"])
            || column.iter().all(|label| self.sheet.is_quoted(label))
    }

    fn other_table(&self, line: &Line<'a>) -> ErrorAtOffset {
        let message = format!(
            "{} may be a row, or name the fields of some other table",
            quote(line.text.trim())
        );
        let advice = "pass --header-row if it only labels the columns of a grid";
        self.sheet.ambiguous(line.text, message, advice)
    }

    fn two_headers(&self, first: &Line<'a>) -> ErrorAtOffset {
        let message = format!(
            "the header may be {} or the words above it",
            quote(first.text.trim())
        );
        let advice = format!("remove the words, then {HEADER_FLAGS}");
        self.sheet.ambiguous(first.text, message, &advice)
    }
}

fn are_labels(fields: &[&str]) -> bool {
    !fields.is_empty() && fields.iter().all(|field| is_label(field))
}
