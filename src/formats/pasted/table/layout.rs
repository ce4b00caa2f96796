//! Which lines are titles above the rows, and which are remarks below them. A line is passed over
//! only if it cannot be a row.

use super::contest;
use super::lines::{Line, SAMPLE_LINES, Sheet};
use super::words::{Tally, is_label};
use crate::formats::Options;
use crate::formats::error::Parsed;
use crate::formats::number::{is_ellipsis, is_number};

/// A sheet, and the shape of its rows.
pub struct Table<'a> {
    pub sheet: Sheet<'a>,
    pub header_row: Option<bool>,
    pub index_column: Option<bool>,
    /// How many fields a row has.
    pub width: usize,
    /// The empty columns to the left of the table, or the border of a drawn one.
    pub margin: usize,
}

impl<'a> Table<'a> {
    pub fn new(sheet: Sheet<'a>, lines: &[Line<'a>], options: &Options) -> Self {
        let tallies = lines.iter().map(|line| (line, Tally::of(line.text)));
        let least_run = Tally::of(sheet.sample).run.saturating_sub(1).max(1);
        let rows: Vec<_> = tallies
            .filter(|(_, tally)| tally.numbers > 0)
            .take(SAMPLE_LINES)
            .filter(|(_, tally)| tally.run >= least_run)
            .collect();
        // A title such as `Level 3` has a run of one number too.
        let has_labels = Tally::of(sheet.sample).words > 0;
        let rows = rows
            .iter()
            .filter(|(_, tally)| has_labels || tally.words == 0 || tally.run > 1);
        let width = rows.clone().map(|(line, _)| line.width).max().unwrap_or(0);
        let indents = rows
            .filter(|(line, _)| line.width + 1 >= width && (line.width > 1 || width == 1))
            .map(|(line, _)| sheet.fields(line.text).len() - line.width);
        Self {
            sheet,
            header_row: options.header_row,
            index_column: options.index_column,
            width,
            margin: indents.min().unwrap_or(0),
        }
    }

    pub fn is_spaced(&self) -> bool {
        self.sheet.separator == b' '
    }

    /// The fields of a line, without the margin.
    pub fn fields(&self, line: &Line<'a>) -> Vec<&'a str> {
        let mut fields = self.sheet.fields(line.text);
        fields.drain(..self.margin.min(fields.len().saturating_sub(line.width)));
        fields
    }

    /// Empty, unless every row has that field.
    pub fn column(&self, rows: &[Line<'a>], at: usize) -> Vec<&'a str> {
        let field = |row: &Line<'a>| match row.is_plain {
            true => row.text.split(char::from(self.sheet.separator)).nth(at),
            false => self.sheet.field(row.text, self.margin + at),
        };
        rows.iter()
            .map(field)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    /// The place of the first line that may be a row or a size line.
    pub fn after_titles(&self, lines: &[Line<'a>]) -> usize {
        let is_apart = |at: usize| lines.get(at + 1).is_some_and(|below| below.after_blank);
        (0..lines.len())
            .find(|&at| self.may_hold_cells(&lines[at], is_apart(at)))
            .unwrap_or(lines.len())
    }

    /// The lines without the remarks at their end. The first remark must be set apart by a blank
    /// line, a colon or a full stop, and none may be as wide as a row without being a sentence.
    pub fn before_remarks<'l>(&self, lines: &'l [Line<'a>]) -> &'l [Line<'a>] {
        let is_sentence =
            |line: &Line<'_>| line.text.contains(':') || line.text.trim_end().ends_with('.');
        let is_remark = |at: usize| {
            let line = &lines[at];
            let is_answer = line.width == 1 && self.width > 1 && ends_in_colon(&lines[at - 1]);
            let tally = Tally::of(line.text);
            // `only showing top 20 rows` and `... and 5 more` say that the grid is not all there.
            let is_cut_short = tally.numbers > 0 && line.text.contains(" row")
                || is_ellipsis(line.text.trim_start().as_bytes());
            let is_words =
                tally.words > 0 && !is_cut_short && (line.width != self.width || is_sentence(line));
            is_answer || is_words && !self.may_hold_cells(line, line.after_blank)
        };
        let remarks = (1..lines.len())
            .rev()
            .take_while(|&at| is_remark(at))
            .count();
        match lines.split_at(lines.len() - remarks) {
            (rows @ [.., last], [first, ..])
                if first.after_blank
                    || first.after_comment
                    || is_sentence(first) && !last.text.contains(':') =>
            {
                rows
            }
            _ => lines,
        }
    }

    fn may_hold_cells(&self, line: &Line<'a>, is_apart: bool) -> bool {
        let tally = Tally::of(line.text);
        if tally.words == 0 {
            let is_size = contest::sizes::<2>(line).is_some();
            return tally.numbers > 0 || line.width > 1 || self.width == 1 || is_size;
        } else if self.is_phrase(line) {
            return false;
        } else if tally.run > 1 || tally.run == 1 && self.width == 1 && !is_apart {
            return true;
        }
        // It may be a row in which words stand for walls.
        let has_number = self.fields(line).iter().any(|field| is_number(field));
        let fits = match self.is_spaced() {
            true => line.width == self.width && !is_apart,
            false => line.width > 1,
        };
        has_number && fits && !line.text.contains(':')
    }

    /// Whether the commas of a line are a writer's, as in `Crypt, second draft`.
    pub fn is_phrase(&self, line: &Line<'a>) -> bool {
        let has_words = |part: &str| part.trim().contains(' ') && is_label(part.trim());
        line.text.contains(", ")
            && !self.sheet.sample.contains(", ")
            && line.width != self.width
            && line.text.split(", ").any(has_words)
    }

    /// A comment between rows may end a grid. So may a blank line or a rule, unless it is a stray
    /// one or stands under every row.
    pub fn check_gaps(&self, rows: &[Line<'a>]) -> Parsed<()> {
        let advice = "remove it, or put a size line above each grid";
        if let Some(row) = rows.iter().skip(1).find(|row| row.after_comment) {
            let message = "the comment above may end a grid, or be a row with a wall";
            return Err(self.sheet.ambiguous(row.text, message, advice));
        }
        let blocks = rows.chunk_by(|_, below| !below.after_blank && !below.after_rule);
        let mut later = blocks.skip_while(|block| block.len() == 1).skip(1);
        match later.find(|block| block.len() > 1 || block[0].after_rule) {
            Some(block) => {
                let message = "the blank line or rule above may end a grid";
                Err(self.sheet.ambiguous(block[0].text, message, advice))
            }
            None => Ok(()),
        }
    }

    /// People draw a wall as `#`, and a row that starts with one looks like a comment.
    pub fn check_walls(&self, cols: usize) -> Parsed<()> {
        let is_row = |comment: &&'a str| {
            let fields = self.sheet.fields(comment);
            let tally = Tally::of(comment);
            fields.len() == cols
                && fields[0].bytes().all(|byte| byte == b'#')
                && (tally.losses > 0 || tally.words == 0)
        };
        match self.sheet.hash_comments().find(is_row) {
            Some(comment) => {
                let message = "this may be a comment, or a row with a wall";
                let advice = "remove it, or write a wall as a very low number";
                Err(self.sheet.ambiguous(comment, message, advice))
            }
            None => Ok(()),
        }
    }
}

pub fn ends_in_colon(line: &Line<'_>) -> bool {
    line.text
        .trim_end_matches([' ', '\t', ',', ';'])
        .ends_with(':')
}
