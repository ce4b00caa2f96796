//! Text to lines, and lines to fields.

use std::{iter, mem};

use super::words::{MARKS, Tally, without_marks};
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed, Reason};
use crate::formats::number::{self, starts_number};
use crate::formats::{csv, integers, remarks};

const MAX_LINES: usize = 1 << 22;
const MAX_LINE_BYTES: usize = 16 << 20;
/// How many lines are looked at to find the separator, the width and the header.
pub const SAMPLE_LINES: usize = 64;

/// A line that is not empty, a comment or a rule.
#[derive(Clone, Copy, Default)]
pub struct Line<'a> {
    pub text: &'a str,
    /// The number of fields, without empty ones at either end.
    pub width: usize,
    /// It has only digits, minus signs and single separators between them, so it splits simply.
    pub is_plain: bool,
    pub after_blank: bool,
    pub after_rule: bool,
    pub after_comment: bool,
}

/// A text and its separator. Lines and fields are slices of it, and so know their place.
#[derive(Clone, Copy)]
pub struct Sheet<'a> {
    pub text: &'a str,
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
    /// The line that looks most like a row. It decides the separator, so a title cannot.
    pub sample: &'a str,
    line_end: char,
}

impl<'a> Sheet<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        let line_end = line_end(text);
        let mut start = 0;
        let ends = memchr::memchr_iter(line_end as u8, text.as_bytes()).chain([text.len()]);
        for (earlier, end) in ends.enumerate() {
            if end - start > MAX_LINE_BYTES || earlier >= MAX_LINES && end > start {
                let message = format!(
                    "the text is over the limit of {MAX_LINES} lines of {} MiB each; save it as \
                     .npy or JSON Lines",
                    MAX_LINE_BYTES >> 20
                );
                return Err(ErrorAtOffset::new(LimitExceeded, start, message));
            }
            start = end + 1;
        }
        let has_digit = |line: &&str| line.contains(|c: char| c.is_ascii_digit());
        let sample = text
            .split(line_end)
            .filter(|line| has_digit(line) && !remarks::is_comment(line.as_bytes()))
            .take(SAMPLE_LINES)
            .max_by_key(|line| Tally::of(line).score())
            .unwrap_or_default();
        // R prints a matrix with `[1,]` before each row.
        let cells = sample.split_once(",]").map_or(sample, |(_, cells)| cells);
        let cells = cells.trim().trim_end_matches([',', ';']);
        Ok(Self {
            text,
            separator: csv::separator(cells.as_bytes()).unwrap_or(b' '),
            sample,
            line_end,
        })
    }

    pub fn lines(self) -> Vec<Line<'a>> {
        let mut lines = Vec::<Line<'a>>::new();
        let mut next = Line::default();
        for text in self.records() {
            let plain_width = integers::plain_width(text.as_bytes(), self.separator);
            if remarks::is_rule(text.as_bytes()) && self.may_be_rule(text, lines.last()) {
                next.after_rule = true;
            } else if remarks::is_comment(text.as_bytes()) {
                next.after_comment = true;
            } else if let width @ 1.. = plain_width.unwrap_or_else(|| self.width(text)) {
                lines.push(Line {
                    text,
                    width,
                    is_plain: plain_width.is_some(),
                    ..mem::take(&mut next)
                });
            } else {
                next.after_blank = true;
            }
        }
        lines
    }

    /// The comments that start with `#`.
    pub fn hash_comments(self) -> impl Iterator<Item = &'a str> {
        let text = if self.text.contains('#') {
            self.text
        } else {
            ""
        };
        let lines = text.split(self.line_end).map(str::trim);
        lines.filter(|line| line.starts_with('#') && remarks::is_comment(line.as_bytes()))
    }

    /// The lines of the text, of which those that a quoted field spans count as one.
    fn records(self) -> impl Iterator<Item = &'a str> {
        let mut rest = Some(self.text);
        iter::from_fn(move || {
            let text = rest?;
            let mut length = text.find(self.line_end).unwrap_or(text.len());
            let line = &text.as_bytes()[..length];
            let is_open = !memchr::memchr_iter(b'"', line).count().is_multiple_of(2);
            if is_open && self.line_end == '\n' && !remarks::is_comment(line) {
                let last = csv::fields(text.as_bytes(), self.separator).last();
                length = last.map_or(length, |field| field.end);
            }
            rest = text.get(length + 1..);
            Some(&text[..length])
        })
    }

    /// `-- --` may be a row of missing cells, except under words or as a frame around the text.
    fn may_be_rule(self, line: &str, above: Option<&Line<'_>>) -> bool {
        let text = self.text.trim();
        !line
            .split_whitespace()
            .all(|stroke| matches!(stroke, "-" | "--"))
            || above.is_some_and(|above| Tally::of(above.text).numbers == 0)
            || text.starts_with(line.trim()) && text.ends_with(line.trim())
    }

    fn width(self, line: &'a str) -> usize {
        let fields = self.fields(line);
        fields.iter().skip_while(|field| field.is_empty()).count()
    }

    /// The fields of a line, without their quotes and marks, and without empty ones at the end.
    pub fn fields(self, line: &'a str) -> Vec<&'a str> {
        let mut fields: Vec<_> = self.split(line).collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        fields
    }

    pub fn field(self, line: &'a str, at: usize) -> Option<&'a str> {
        self.split(line).nth(at)
    }

    fn split(self, line: &'a str) -> impl Iterator<Item = &'a str> {
        let line = line.trim_end_matches([' ', '\t', ',', ';']);
        let is_spaced = self.separator == b' ';
        let label = numbered_label(line).filter(|_| is_spaced);
        let rest = &line[label.map_or(0, str::len)..];
        let fields = csv::fields(rest.as_bytes(), self.separator)
            .map(|field| &rest[field.inner])
            .filter(move |field| !(is_spaced && MARKS.contains(field)));
        label.into_iter().chain(fields).map(bare)
    }

    /// Whether a field has quotes that it does not need, as R gives to labels.
    pub fn is_quoted(self, field: &str) -> bool {
        self.text[..self.offset(field)].ends_with('"')
            && !field.as_bytes().contains(&self.separator)
    }

    /// The offset of a line or field.
    pub fn offset(self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub fn error(self, reason: Reason, part: &str, message: impl Into<String>) -> ErrorAtOffset {
        ErrorAtOffset::new(reason, self.offset(part), message)
    }

    pub fn ambiguous(self, part: &str, message: impl Into<String>, advice: &str) -> ErrorAtOffset {
        ErrorAtOffset::ambiguous(self.offset(part), message, advice)
    }
}

/// In a text of one line, such as `1,-2; 3,4`, semicolons may be what ends the rows.
fn line_end(text: &str) -> char {
    // Not `4,5` or `1 234`, either of which can be one number.
    let is_row = |part: &str| {
        let is_group = |last: &str| last.len() == 3 && last.parse::<u16>().is_ok();
        let last = part.rsplit_once([',', ' ']).map(|(_, last)| last);
        last.is_some_and(|last| starts_number(last) && !is_group(last))
            && starts_number(part)
            && !number::is_number(part)
    };
    let is_one_line = !text.trim().contains('\n') && text.contains(';');
    if is_one_line && text.split(';').map(str::trim).any(is_row) {
        ';'
    } else {
        '\n'
    }
}

/// The `Row 1:` that starts a line, which is one field although it holds a space.
fn numbered_label(line: &str) -> Option<&str> {
    let number = line.trim_start().strip_prefix(char::is_alphabetic)?;
    let number = number
        .trim_start_matches(char::is_alphabetic)
        .strip_prefix(' ')?;
    let cells = number
        .trim_start_matches(char::is_numeric)
        .strip_prefix(": ")?;
    Some(&line[..line.len() - cells.len()])
}

fn bare(field: &str) -> &str {
    let mut field = field.trim_ascii();
    if field.starts_with(['\'', '*', '`']) {
        for quote in ["'", "**", "`"] {
            let inner = field
                .strip_prefix(quote)
                .and_then(|field| field.strip_suffix(quote));
            field = inner.map_or(field, str::trim_ascii);
        }
    }
    without_marks(field)
}
