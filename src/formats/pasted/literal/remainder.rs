//! The lines that hold no literal. Mostly they are prose, but they may be data that would be lost.

use std::ops::Range;

use super::{Literals, no_grid};
use crate::formats::error::{ErrorAtOffset, Parsed, quote};
use crate::formats::number::{self, BadNumber, starts_number};
use crate::formats::pasted::Found;

impl Literals {
    /// The grids, with errors for whatever beside them cannot be passed over.
    pub fn checked(mut self, text: &str, one_grid: bool) -> Parsed<Vec<Found>> {
        if let Some((at, line)) = self.gaps(text).find_map(|gap| self.rival_rows(text, gap)) {
            let message = format!("the grid may be the rows from {} or a literal", quote(line));
            let advice = "remove one, or pass --format text or --format literal";
            return Err(ErrorAtOffset::ambiguous(at, message, advice));
        }
        if !one_grid {
            let lost = self.lost_records(text);
            self.found
                .extend(lost.into_iter().map(|at| (at, Err(no_grid(at)))));
            self.found.sort_by_key(|&(at, _)| at);
        }
        Ok(self.found)
    }

    /// The runs of whole lines before, between and after the literals.
    fn gaps<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        (0..=self.spans.len()).filter_map(move |index| {
            let from = index
                .checked_sub(1)
                .map_or(0, |before| self.spans[before].end);
            let to = self.spans.get(index).map(|after| after.start);
            let between = &text[from..to.unwrap_or(text.len())];
            let start = if index == 0 {
                0
            } else {
                between.find('\n')? + 1
            };
            let end = if to.is_none() {
                between.len()
            } else {
                between.rfind('\n')? + 1
            };
            Some(from + start..from + end)
        })
    }

    /// The first line of numbers in `gap`, unless they are a size, answers, or the same grid drawn.
    fn rival_rows<'a>(&self, text: &'a str, gap: Range<usize>) -> Option<(usize, &'a str)> {
        let (mut first, mut cells) = (None, Vec::new());
        for (at, line) in lines(text, gap) {
            if let Some(row) = row_cells(line) {
                first.get_or_insert((at, line));
                cells.extend(row);
            }
        }
        let is_size = cells.len() <= 2 && cells.iter().all(|&cell| cell > Some(0));
        let is_drawn = matches!(&self.found[..], [(_, Ok(grid))] if {
            let grid = grid.as_grid();
            let all = 0..grid.rows() * grid.cols();
            all.map(|at| Some(grid.cell(at / grid.cols(), at % grid.cols()))).eq(cells)
        });
        first.filter(|_| !is_size && !is_drawn)
    }

    /// In a text of one grid a line, or one a record of a CSV, where the lines without one start.
    fn lost_records(&self, text: &str) -> Vec<usize> {
        let first = text.len() - text.trim_start().len();
        let others = self
            .gaps(text)
            .flat_map(|gap| lines(text, gap))
            .map(|(at, _)| at);
        // The first line may be a header.
        let others: Vec<_> = others
            .filter(|&at| at != first || starts_number(&text[at..]))
            .collect();
        let is_one_line = |span: &Range<usize>| !text[span.clone()].trim_end().contains('\n');
        let is_field = |span: &Range<usize>| {
            let before = super::line_before(text, span.start).trim_end_matches('"');
            before.trim_start().ends_with([',', ';', '\t']) && !before.contains(['(', '[', '{'])
        };
        let is_a_line_each = self.spans.len() > others.len() && self.spans.iter().all(is_one_line);
        if is_a_line_each || self.spans.iter().all(is_field) {
            others
        } else {
            Vec::new()
        }
    }
}

/// The cells of a line that is numbers and perhaps a label, and not code or a formula.
fn row_cells(line: &str) -> Option<Vec<Option<i32>>> {
    let line = line.replace("(K)", "").replace("(P)", "");
    let (mut cells, mut words) = (Vec::new(), 0);
    for field in line
        .split([' ', '\t', ',', ';', '|', '"'])
        .filter(|field| !field.is_empty())
    {
        match number::parse(field.as_bytes()) {
            Err(BadNumber::NotANumber) if field.contains(['=', '(', '[']) => return None,
            Err(BadNumber::NotANumber) if !field.contains(char::is_alphanumeric) => return None,
            Err(BadNumber::NotANumber) => words += 1,
            cell => cells.push(cell.ok()),
        }
    }
    // A number alone may be an answer, unless it is negative.
    (cells.len() > words.max(1) || words == 0 && line.starts_with('-')).then_some(cells)
}

/// The lines in `gap` and their offsets, without comments, fences and lines of punctuation.
fn lines(text: &str, gap: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let is_remark = |line: &str| ["#", "//", "```"].iter().any(|mark| line.starts_with(mark));
    let lines = text[gap].lines().map(str::trim);
    let lines = lines.filter(move |line| line.contains(char::is_alphanumeric) && !is_remark(line));
    lines.map(move |line| (line.as_ptr().addr() - text.as_ptr().addr(), line))
}
