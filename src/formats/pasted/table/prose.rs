//! The lines of words around a table.

use super::lines::{Line, Sheet};
use super::words::{count_labels_and_values, has_word, is_label, is_value};
use crate::formats::number::starts_number;

/// How many lines at the top are words: titles, and perhaps a header.
pub fn titles(sheet: Sheet<'_>, lines: &[Line<'_>], header_row: Option<bool>) -> usize {
    let is_row = |line: &&Line<'_>| {
        let (labels, values) = count_labels_and_values(&sheet.fields(line));
        values >= labels.max(1)
    };
    let width = lines.iter().rfind(is_row).map(|row| row.width);
    let is_title = |(index, line): &(usize, &Line<'_>)| {
        let fields = sheet.fields(line);
        let (labels, values) = count_labels_and_values(&fields);
        if sheet.separator == b' ' && is_sized_title(&fields) {
            return true;
        } else if Some(line.width) != width {
            // `2024 report` starts like a number.
            let is_caption = line.width == 1 && has_word(line.text);
            let is_words = labels >= values.max(1) && !holds_row(&fields, width.unwrap_or(0));
            return line.width == 0 || is_caption || is_words;
        }
        // As wide as a row, `Level 12` could be one with a slip in it, unless it is set apart.
        let is_apart = line.text.trim_end().ends_with(':')
            || lines
                .get(index + 1)
                .is_some_and(|next| next.after_blank || next.after_rule);
        let is_phrase = sheet.separator == b' ' && fields[0].len() > 2 && is_label(fields[0]);
        is_phrase && is_apart && labels >= values
            || labels > 0 && values == 0 && header_row != Some(false)
    };
    lines.iter().enumerate().take_while(is_title).count()
}

/// Where the remarks under the last row start, such as a source or a sample's output.
pub fn start_of_remarks(sheet: Sheet<'_>, lines: &[Line<'_>]) -> Option<usize> {
    let mentions = |line: &Line<'_>, words: &[&str]| {
        let text = line.text.to_lowercase();
        words.iter().any(|word| text.contains(word))
    };
    let is_answer = |line: &Line<'_>| mentions(line, &["output", "answer"]);
    let is_number = |line: &Line<'_>| line.width == 1 && !line.text.contains(char::is_alphabetic);
    let is_words = |line: &Line<'_>| {
        let (labels, values) = count_labels_and_values(&sheet.fields(line));
        labels > values || labels == values && is_answer(line)
    };
    let is_rest = |line: &Line<'_>| line.width == 0 || is_number(line) || is_words(line);
    let rest = lines
        .iter()
        .rposition(|line| !is_rest(line))
        .map_or(0, |last| last + 1);
    let end = (rest..lines.len()).find(|&at| is_words(&lines[at]))?;
    let (first, remarks) = (&lines[end], &lines[end..]);
    let row = lines[..end].iter().rfind(|row| row.width > 0)?;

    // Words that run on from the rows may be a damaged one, and `5 more rows` says some are missing.
    let text = first.text.trim();
    let is_apart =
        text.contains(':') || text.contains(' ') && (first.after_blank || text.ends_with('.'));
    let is_remark = has_word(&text.replace(':', " "))
        && (is_apart || is_answer(first))
        && !mentions(
            first,
            &["..", "…", "more row", "more line", "omitted", "truncated"],
        );
    // A number alone on its line is a cell, unless the words above it call it an answer.
    let has_cells = remarks.chunk_by(|_, below| !is_words(below)).any(|part| {
        holds_row(&sheet.fields(&part[0]), row.width)
            || !is_answer(&part[0]) && part.iter().any(is_number)
    });
    (is_remark && !has_cells).then_some(end)
}

/// Whether words have a whole row among them, as `my grid is 1 2` has.
fn holds_row(fields: &[&str], width: usize) -> bool {
    width > 1
        && fields
            .split(|field| !is_value(field))
            .any(|run| run.len() >= width)
}

/// `Level 1 (3x3)`, which has more numbers than words.
fn is_sized_title(fields: &[&str]) -> bool {
    let [name, _, size] = fields else {
        return false;
    };
    let sides = size.trim_matches(['(', ')', ':']).split_once(['x', '×']);
    has_word(name) && sides.is_some_and(|(rows, cols)| starts_number(rows) && starts_number(cols))
}
