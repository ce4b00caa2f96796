//! Text to lines, and lines to fields.

use std::{mem, ops::Add};

use super::words::{has_word, is_run, is_value};
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed, Reason};
use crate::formats::number::{self, BadNumber, starts_number};
use crate::formats::pasted::Warning;
use crate::formats::{csv, integers};

/// The most lines in a text, and the most bytes in one of them.
const MAX_LENGTH: usize = 1 << 24;
/// A tie goes to the first. A space stands for any run of spaces and tabs.
const SEPARATORS: [u8; 5] = *b"\t,;| ";
pub const MARKS: [&str; 4] = ["(K)", "(P)", "(k)", "(p)"];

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
    pub separator: u8,
    warning: &'a Warning,
}

impl<'a> Sheet<'a> {
    /// Finds the separator, and the lines that are not blank, comments or rules.
    pub fn new(text: &'a str, warning: &'a Warning) -> Parsed<(Self, Vec<Line<'a>>)> {
        let mut sheet = Self {
            text,
            separator: b' ',
            warning,
        };
        let mut lines = sheet.lines(text.split(line_end(text)))?;
        // Numbers in a sentence always stand between spaces, so sentences have the last say.
        let tabular = lines
            .iter()
            .copied()
            .rev()
            .filter(|line| !has_word(line.text));
        sheet.separator = match sheet.best_separator(tabular) {
            (separator, Some(1..)) => separator,
            _ => sheet.best_separator(lines.iter().copied().rev()).0,
        };
        if text.contains('"') && line_end(text) == '\n' {
            lines = sheet.lines(csv::records(text, sheet.separator))?;
        }
        for line in &mut lines {
            let plain_width = integers::plain_width(line.text.as_bytes(), sheet.separator);
            let width = || {
                sheet
                    .fields(line)
                    .iter()
                    .skip_while(|field| field.is_empty())
                    .count()
            };
            (line.width, line.is_plain) =
                (plain_width.unwrap_or_else(width), plain_width.is_some());
        }
        Ok((sheet, lines))
    }

    fn lines(self, all: impl Iterator<Item = &'a str>) -> Parsed<Vec<Line<'a>>> {
        let (mut lines, mut next) = (Vec::<Line<'a>>::new(), Line::default());
        // Some tables are drawn between two like lines of dashes.
        let frame = self
            .text
            .trim()
            .split_once('\n')
            .map(|(first, _)| first.trim());
        let is_framed = frame == self.text.trim().rsplit('\n').next().map(str::trim);
        for text in all {
            let is_heading = |above: &Line<'_>| above.text.trim().starts_with(char::is_alphabetic);
            if text.len().max(lines.len() + 1) > MAX_LENGTH {
                let message = "text is over the limit of 16777216 lines of 16 MiB each";
                return Err(self.error(LimitExceeded, text, message));
            } else if text.trim().is_empty() {
                next.after_blank = true;
            } else if is_rule(text, is_framed || lines.last().is_some_and(is_heading)) {
                next.after_rule = true;
            } else if is_comment(text.trim()) {
                next.after_comment = true;
            } else {
                lines.push(Line {
                    text,
                    ..mem::take(&mut next)
                });
            }
        }
        Ok(lines)
    }

    /// The separator that best fits the first few of `lines`, and its fit.
    fn best_separator(self, lines: impl Iterator<Item = Line<'a>>) -> (u8, Option<isize>) {
        let lines: Vec<_> = lines.take(16).collect();
        let fit = |sheet: Self| {
            lines
                .iter()
                .filter_map(|line| sheet.fit(line))
                .reduce(Add::add)
        };
        // In a table, mangled numbers are better than none, since they show where the error is.
        let is_table = lines.len() > 1 && !lines.iter().any(|line| line.text.contains(['(', '[']));
        let none = (!is_table).then_some(0);
        let fits = SEPARATORS.map(|it| {
            (
                it,
                fit(Self {
                    separator: it,
                    ..self
                })
                .or(none),
            )
        });
        fits.into_iter()
            .rev()
            .max_by_key(|&(_, fit)| fit)
            .unwrap_or((b' ', None))
    }

    /// How many more numbers this separator brings out than it mangles, if it finds any.
    fn fit(self, line: &Line<'a>) -> Option<isize> {
        let fields = self.fields(line);
        let is_whole = |field: &str| {
            // Alone on its line, `4,0` is two cells.
            let is_decimal_comma = fields.len() > 1 && !field.ends_with(',');
            number::parse(field.as_bytes()) != Err(BadNumber::NotANumber)
                && (is_decimal_comma || !field.contains(','))
        };
        let numbers = fields.iter().filter(|field| starts_number(field));
        numbers
            .map(|field| if is_whole(field) { 1 } else { -1 })
            .reduce(Add::add)
    }

    pub fn is_spaced(self) -> bool {
        matches!(self.separator, b' ' | b'\t')
    }

    /// The fields of a line, without their quotes and marks, and without empty ones at the end.
    pub fn fields(self, line: &Line<'a>) -> Vec<&'a str> {
        let text = line.text.trim_end_matches([' ', '\t', '\n', ',', ';']);
        let mut fields = csv::fields(text, self.separator);
        if self.separator == b' ' {
            fields.retain(|field| !field.is_empty() && !MARKS.contains(field));
            // `Row 1:` is one label.
            if let [word, number, _, ..] = fields[..]
                && word.chars().all(char::is_alphabetic)
                && number.strip_suffix(':').is_some_and(starts_number)
            {
                fields.remove(1);
                fields[0] = &self.text[self.offset(word)..self.offset(number) + number.len()];
            }
        }
        fields.iter_mut().for_each(|field| *field = bare(field));
        fields.truncate(
            fields
                .iter()
                .rposition(|field| !field.is_empty())
                .map_or(0, |at| at + 1),
        );
        fields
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

    /// Notes an ambiguity that does not stop the reading. Only the first is kept.
    pub fn warn(self, part: &str, message: &str, advice: &str) {
        self.warning
            .get_or_init(|| self.ambiguous(part, message, advice));
    }

    /// Whether `labels` are in quotes that they do not need, and `cells` are not, as R writes them.
    pub fn quotes_only(self, labels: &[&str], cells: impl Fn() -> Vec<&'a str>) -> bool {
        let is_quoted = |field: &&str| self.text[..self.offset(field)].ends_with('"');
        let is_label = |field| is_quoted(field) && !field.as_bytes().contains(&self.separator);
        let is_bare = |cells: Vec<_>| !cells.is_empty() && !cells.iter().any(is_quoted);
        let are_labels = !labels.is_empty() && labels.iter().all(is_label) && is_bare(cells());
        let number = labels.iter().find(|label| are_labels && is_value(label));
        if let Some(odd) = number.filter(|_| !is_run(labels)) {
            self.warn(
                odd,
                "this may be a cell, but was read as a label",
                "unquote any cells",
            );
        }
        are_labels
    }
}

/// In a text of one line, such as `1,-2; 3,4`, semicolons may be what ends the rows.
pub fn line_end(text: &str) -> char {
    // Not `4,5` or `1 234`, either of which can be one number.
    let is_row = |part: &str| {
        let ends_in_group = |last: &str| last.len() == 3 && last.parse::<u16>().is_ok();
        let last = part.rsplit_once([',', ' ']).map(|(_, last)| last);
        last.is_some_and(|last| starts_number(last) && !ends_in_group(last))
            && starts_number(part)
            && number::parse(part.as_bytes()) == Err(BadNumber::NotANumber)
    };
    let is_one_line = !text.trim().contains('\n') && text.contains(';');
    if is_one_line && text.split(';').map(str::trim).any(is_row) {
        ';'
    } else {
        '\n'
    }
}

fn bare(field: &str) -> &str {
    let mut field = field.trim_ascii();
    if field.starts_with(['"', '\'', '*', '`']) {
        for quote in ["\"", "'", "**", "`"] {
            let inner = field
                .strip_prefix(quote)
                .and_then(|field| field.strip_suffix(quote));
            field = inner.map_or(field, str::trim_ascii);
        }
    }
    for mark in MARKS {
        let unmarked = field
            .strip_suffix(mark)
            .or_else(|| field.strip_prefix(mark));
        field = unmarked
            .filter(|rest| !rest.is_empty())
            .map_or(field, str::trim_ascii);
    }
    field
}

/// `+---+---+` or `|:-:|`, but not `| - | - |`, which is a row of missing cells. So is `-- --`,
/// except where a rule `is_expected`.
fn is_rule(line: &str, is_expected: bool) -> bool {
    line.chars().all(|c| "-=_+|: \t".contains(c))
        && ["--", "==", "__", "-|", "-+", "-:", ":-"]
            .iter()
            .any(|stroke| line.contains(stroke))
        && (is_expected
            || !line
                .split_whitespace()
                .all(|stroke| matches!(stroke, "-" | "--")))
}

/// `# note`, `// note`, a code fence, or a footer such as `[2 rows x 3 columns]`; but not a
/// spreadsheet's `#N/A`, or a column named `#`.
fn is_comment(line: &str) -> bool {
    let is_note = |note: &str| {
        note.starts_with(|c: char| c == ' ' || c.is_lowercase())
            && !note.trim_start().starts_with(['|', ',', ';'])
    };
    let is_footer = |rest: &str| {
        rest.trim_start_matches(char::is_numeric)
            .starts_with(" row")
    };
    line.strip_prefix(['[', '(']).is_some_and(is_footer)
        || line.starts_with("//")
        || line.starts_with("```")
        || line.starts_with('#') && is_note(line.trim_start_matches('#'))
}
