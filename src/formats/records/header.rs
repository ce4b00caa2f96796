//! Finding the header of a CSV file with a column of grids, below any titles.

use crate::formats::columns::{Columns, Role};
use crate::formats::csv::{self, Field, SEPARATORS};
use crate::formats::error::{ErrorAtOffset, Parsed};
use crate::formats::{number, pasted, remarks};

/// How many lines that are not empty are weighed as the header.
const MAX_LINES: usize = 64;
/// How much of a line is looked at.
const MAX_LINE_BYTES: usize = 256 << 10;

/// What the header says about the records below it.
#[derive(Clone, Copy)]
pub struct Header {
    pub separator: u8,
    pub width: usize,
    pub grid: usize,
    pub id: Option<usize>,
    /// The offset of the end of its line.
    pub end: usize,
}

/// The lines at the top of a text. Which is the header shows only at the first line with a list,
/// since a title may hold the word `dungeon` too.
#[derive(Default)]
pub struct Candidates {
    lines: Vec<Candidate>,
    /// A whole row of numbers is never a title, so no header stands below one.
    is_closed: bool,
}

struct Candidate {
    start: usize,
    separator: u8,
    names: Vec<String>,
    /// What it says, if it has the columns that are needed.
    header: Option<Header>,
}

impl Candidates {
    /// Takes the next line, which is at offset `start`.
    pub fn push(&mut self, start: usize, line: &[u8], columns: &Columns) {
        if self.is_closed || remarks::is_empty_row(line) || remarks::is_rule(line) {
            return;
        }
        let end = start + line.len();
        let line = shortened(line);
        let separator = separator(line, columns);
        let names: Vec<_> = csv::fields(line, separator)
            .map(|field| field.text(line).trim().to_owned())
            .collect();
        let words = || names.iter().flat_map(|name| name.split_whitespace());
        let is_row = words().count() > 1 && words().all(number::is_number);
        self.is_closed = is_row || self.lines.len() == MAX_LINES;
        let header = columns.find(&names).ok().map(|(grid, id)| Header {
            separator,
            width: names.len(),
            grid,
            id,
            end,
        });
        self.lines.push(Candidate {
            start,
            separator,
            names,
            header,
        });
    }

    /// The header, if `line`, which is at offset `start` and holds a bracket, is a record. With
    /// `is_bare_grid`, a line that is all one grid may be the record of a single column.
    pub fn header_for(
        &self,
        start: usize,
        line: &[u8],
        columns: &Columns,
        is_bare_grid: bool,
    ) -> Option<Parsed<Header>> {
        let line = shortened(line);
        let points_at_list = |header: &Header| {
            let field = csv::fields(line, header.separator).nth(header.grid);
            let stands_alone = header.width == 1 && !line.starts_with(b"\"") && !is_bare_grid;
            !stands_alone && field.is_some_and(|field| opens_list(&line[field.inner]))
        };
        if let Some(header) = self.headers().rfind(points_at_list) {
            return Some(Ok(header));
        }
        self.is_record(line).then(|| {
            // The first record may lack its grid, and have a list in another column.
            let header = self.headers().rfind(|header| header.width > 1);
            header.ok_or_else(|| self.missing_column(start, columns))
        })
    }

    /// The header of a text with no list in it. Only one that also names the ids is no title.
    pub fn header_alone(&self, columns: &Columns) -> Option<Header> {
        self.headers()
            .find(|header| header.id.is_some() || columns.grid.is_some())
    }

    /// Says what the likeliest header lacks. The records start at offset `records`.
    pub fn missing_column(&self, records: usize, columns: &Columns) -> ErrorAtOffset {
        let names_grid = |line: &Candidate| {
            let rank = |name: &String| columns.rank(Role::Grid, name);
            line.names.iter().filter_map(rank).next().is_some()
        };
        let filled = |line: &Candidate| line.names.iter().filter(|name| !name.is_empty()).count();
        let likeliest = self
            .lines
            .iter()
            .rev()
            .max_by_key(|line| (filled(line), names_grid(line)));
        match likeliest.map(|line| (line.start, columns.find(&line.names))) {
            Some((start, Err(error))) => ErrorAtOffset::new(error.reason, start, error.message),
            _ => ErrorAtOffset::malformed(records, "these records have no header").hint(
                "add a first line such as `id,grid`, or one that has the name given to --grid-column",
            ),
        }
    }

    fn headers(&self) -> impl DoubleEndedIterator<Item = Header> {
        self.lines.iter().filter_map(|line| line.header)
    }

    /// Whether a list of rows stands in `line` as a field does, and not as in code or a sentence.
    fn is_record(&self, line: &[u8]) -> bool {
        let line = line.trim_ascii();
        let is_grid = |field: &Field| pasted::starts_literal(&line[field.inner.clone()]);
        // The fields after an opening bracket are only the cells of a row.
        let most_fields = if line.starts_with(b"[") {
            1
        } else {
            usize::MAX
        };
        SEPARATORS.into_iter().any(|separator| {
            let fields = || csv::fields(line, separator);
            let Some(field) = fields().take(most_fields).find(is_grid) else {
                return false;
            };
            let before = &line[..field.inner.start];
            match before {
                // Commas and semicolons may be the list's own, so only a header shows what they are.
                [] => {
                    separator != b','
                        && self.lines.last().is_some_and(|above| {
                            above.separator == separator && above.names.len() == fields().count()
                        })
                }
                [b'"'] => !self.lines.is_empty() || line.get(field.end) == Some(&separator),
                [.., b',' | b';', b' '] | [.., b':' | b'=', b'\t'] => false,
                _ => field.is_quoted || !before.iter().any(|byte| b"=([{".contains(byte)),
            }
        })
    }
}

/// The separator that sets a column of grids apart, since a name such as `notes; misc` may hold
/// another. Without one, it is the first that the line holds.
fn separator(line: &[u8], columns: &Columns) -> u8 {
    let sets_grid_apart = |&separator: &u8| {
        let is_grid = |field: Field| columns.rank(Role::Grid, &field.text(line)).is_some();
        line.contains(&separator) && csv::fields(line, separator).any(is_grid)
    };
    SEPARATORS
        .into_iter()
        .find(sets_grid_apart)
        .or_else(|| csv::separator(line))
        .unwrap_or(b',')
}

fn shortened(line: &[u8]) -> &[u8] {
    &line[..line.len().min(MAX_LINE_BYTES)]
}

/// Whether a field starts with a list. Its quote is still on it if it goes on in the next line.
pub fn opens_list(field: &[u8]) -> bool {
    let field = field.strip_prefix(b"\"").unwrap_or(field);
    matches!(field, [b'[', ..] | [b'{', b'{', ..]) || pasted::starts_literal(field)
}
