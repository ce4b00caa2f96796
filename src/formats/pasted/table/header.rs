//! Telling a header from cells. Nothing that could be a cell is dropped on a guess.

use super::contest;
use super::lines::{Line, Sheet};
use super::words::{
    counts, counts_from, has_word, is_index_name, is_label, is_run, is_series, is_value,
};
use crate::formats::error::{ErrorAtOffset, Parsed, RaggedGrid, quote};
use crate::formats::number;
use crate::solver::counted;

pub const SETTLE: &str = "pass --header-row to skip it, or --no-header-row to read it as cells";

pub struct Table<'a> {
    pub sheet: Sheet<'a>,
    /// The rows, of which the first may still be a header.
    pub lines: &'a [Line<'a>],
    pub margin: usize,
    pub header_row: Option<bool>,
    /// The last line of words above the rows.
    pub title: Option<&'a Line<'a>>,
}

/// Empty columns to the left of the table, or the border of a drawn one.
pub fn margin(sheet: Sheet<'_>, rows: &[Line<'_>]) -> usize {
    let indent = |it: &Line<'_>| {
        if it.is_plain {
            0
        } else {
            sheet.fields(it).len() - it.width
        }
    };
    // A stray sentence is an error in its own line, not a reason to doubt the others' border.
    let is_row = |row: &&Line<'_>| row.width > 1 || row.width > usize::from(has_word(row.text));
    rows.iter().filter(is_row).map(indent).min().unwrap_or(0)
}

impl<'a> Table<'a> {
    pub fn fields(&self, line: &Line<'a>) -> Vec<&'a str> {
        let mut fields = self.sheet.fields(line);
        fields.drain(..self.margin.min(fields.len() - line.width));
        fields
    }

    /// Empty, unless every row has that field.
    pub fn column(&self, rows: &[Line<'a>], at: usize) -> Vec<&'a str> {
        let fields = rows.iter().map(|row| match row.is_plain {
            true => row.text.split(char::from(self.sheet.separator)).nth(at),
            false => self.fields(row).get(at).copied(),
        });
        fields.collect::<Option<_>>().unwrap_or_default()
    }

    /// Whether the words above the rows name their columns, and can hardly be a title.
    pub fn is_headed(&self) -> bool {
        self.title
            .and_then(|title| self.names(title, self.lines))
            .is_some_and(|names| {
                let is_fielded = names.len() > 1 && self.sheet.separator != b' ';
                is_series(&names) || is_fielded && !self.lines[0].after_blank
            })
    }

    /// Whether the first line is pandas' `,2,3` or `   2  3`, and so is not a size line.
    pub fn has_empty_corner(&self) -> bool {
        let (rows, fields) = (self.lines, self.fields(&self.lines[0]));
        let indent = |at: usize| rows[at].text.starts_with("  ");
        let may_name = || is_run(&fields) || contest::cases(self.sheet, rows).is_err();
        let is_printed = || may_name() && is_run(&self.column(&rows[1..], 0));
        fields.first() == Some(&"") || indent(0) && is_printed() && !indent(1)
    }

    /// The columns' names, if the last title or the first row has them, and the rows below.
    pub fn header(&self) -> Parsed<(Vec<&'a str>, &'a [Line<'a>])> {
        let rows = self.lines;
        if self.header_row == Some(false) {
            return Ok((Vec::new(), rows));
        }
        let (first, below, is_told) = (&rows[0], &rows[1..], self.header_row.is_some());
        let fields = self.fields(first);
        if let Some(names) = self.title.and_then(|title| self.names(title, rows)) {
            let may_number = counts_from(0, &fields) || is_told && counts(&fields);
            if !may_number || self.is_headed() || fields.len() == 1 && !first.after_blank {
                return Ok((names, rows));
            } else if !first.after_blank {
                return Err(self.two_headers(first));
            }
        }

        let numbered = self.names(first, below);
        if is_told {
            self.check_told(rows, numbered.is_some())?;
            return Ok((numbered.unwrap_or_default(), below));
        }
        if let Some(names) = numbered {
            let corner = names.iter().take_while(|name| is_index_name(name)).count();
            let numbers = &names[corner..];
            let index = if corner > 0 {
                self.column(below, 0)
            } else {
                Vec::new()
            };
            // A `#` in the corner may be a wall, and a lone 1 below it is no count.
            let is_indexed = names[0] != "#" && (counts_from(0, &index) || is_run(&index));
            let is_numbered = is_indexed || counts(numbers) || is_run(numbers) && is_run(&index);
            let last_column = || self.column(below, names.len() - 1);
            if corner > 0 && is_numbered || self.sheet.quotes_only(numbers, last_column) {
                return Ok((names, below));
            } else if counts_from(0, &names)
                || counts_from(1, &names) && below[0].after_rule && !first.after_rule
                || is_label(names[0]) && counts(&names[1..]) && names.len() > 2
            {
                let message = format!(
                    "{} may be column numbers or a row",
                    quote(first.text.trim())
                );
                return Err(self.sheet.ambiguous(first.text, message, SETTLE));
            }
        }
        let names = self.title.map_or(0, |title| title.width);
        if names > fields.len() && self.sheet.separator != b' ' && !first.after_blank {
            let found = counted(fields.len(), "cell");
            let message = format!("row 1 has {found}; expected {names}, as in the header");
            return Err(self.sheet.error(RaggedGrid, first.text, message));
        }
        Ok((Vec::new(), rows))
    }

    /// The fields of `line`, if they can name the columns of `rows`.
    fn names(&self, line: &Line<'a>, rows: &[Line<'a>]) -> Option<Vec<&'a str>> {
        let (mut names, width) = (self.fields(line), self.fields(rows.first()?).len());
        // In aligned columns a name may hold a space, as `Col 1` does.
        let aligned = line
            .text
            .split("  ")
            .map(str::trim)
            .filter(|name| !name.is_empty());
        if self.sheet.separator == b' ' && names.len() > width && aligned.clone().count() > 1 {
            names = aligned.collect();
        }
        // When pandas prints and R writes, the index column has no field in the header.
        let is_header = || is_series(&names) && (self.header_row.is_some() || is_label(names[0]));
        let is_over_index = || is_header() && counts(&self.column(rows, 0));
        if names.len() + 1 == width && (line.text.starts_with([' ', '"']) || is_over_index()) {
            names.insert(0, &line.text[..0]);
        }
        (names.len() == width && width > 0).then_some(names)
    }

    /// `--header-row` says that there is a header, but not that the first of `rows` is the one.
    fn check_told(&self, rows: &[Line<'a>], names_columns: bool) -> Parsed<()> {
        let (first, fields) = (&rows[0], self.fields(&rows[0]));
        let is_header = is_run(&fields)
            || matches!(&fields[..], [corner, rest @ ..] if !is_value(corner) && is_run(rest))
            || fields
                .iter()
                .all(|field| number::parse(field.as_bytes()).is_err());
        let is_under_names =
            |title: &Line<'a>| title.width > 1 && (!is_header || is_series(&self.fields(title)));
        if self.title.is_some_and(is_under_names) {
            return Err(self.two_headers(first));
        }
        // A size line may give the columns first.
        if let Some(row) = rows.get(1).filter(|_| !names_columns && first.width > 1)
            && contest::sizes(first) != Some([row.width, rows.len() - 1])
        {
            let (line, rows) = (quote(first.text.trim()), counted(rows.len() - 1, "row"));
            let message = format!("{line} fits neither as header nor as size of the {rows} below");
            return Err(self.sheet.error(RaggedGrid, first.text, message));
        }
        Ok(())
    }

    fn two_headers(&self, first: &Line<'a>) -> ErrorAtOffset {
        let message = format!(
            "the header may be {} or the words above it",
            quote(first.text.trim())
        );
        let advice = "remove the words, then pass --header-row to skip this line, or \
                      --no-header-row to read it as cells";
        self.sheet.ambiguous(first.text, message, advice)
    }
}
