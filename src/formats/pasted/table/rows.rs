//! Fields to cells, once it is known which fields are cells.

use super::lines::{Line, MARKS, Sheet};
use crate::formats::builder::Builder;
use crate::formats::error::{BadCell, Parsed, quote};
use crate::formats::number::{self, is_zero_padded};
use crate::formats::{integers, pasted::literal};

/// Reads each line as a row, leaving out its first `skip` fields.
pub fn read(sheet: Sheet<'_>, lines: &[Line<'_>], skip: usize) -> Parsed<Builder> {
    let (mut builder, mut grouping) = (Builder::default(), Grouping::default());
    for (index, line) in lines.iter().enumerate() {
        let plain = line
            .text
            .splitn(skip + 1, char::from(sheet.separator))
            .nth(skip);
        let take = |cells| {
            (
                integers::take_plain(cells, sheet.separator, &mut builder.cells),
                0,
            )
        };
        let (text, skip) = plain
            .filter(|_| line.is_plain)
            .map_or((line.text, skip), take);
        let fields = sheet.fields(&Line { text, ..*line });
        let cells = fields.get(skip..).unwrap_or_default();
        for (col, &cell) in cells.iter().enumerate() {
            grouping.note(sheet, cell, cells[..col].last().copied());
            builder.cells.push(parse(sheet, cell)?);
        }
        builder.end_row(sheet.offset(line.text))?;
        check_marks(sheet, text, cells, [index == 0, index + 1 == lines.len()])?;
    }
    grouping.check(sheet)?;
    Ok(builder)
}

fn parse(sheet: Sheet<'_>, cell: &str) -> Parsed<i32> {
    if cell.ends_with(',') {
        let message = format!("the comma of {} may end a cell or a row", quote(cell));
        let advice = "use one separator, and put each row on a line of its own";
        return Err(sheet.ambiguous(cell, message, advice));
    }
    number::parse(cell.as_bytes()).map_err(|bad| {
        let error = bad.error(sheet.offset(cell), cell.as_bytes());
        let groups = cell.split([',', '.', ' ', '\'', '\u{A0}', '\u{2009}', '\u{202F}']);
        let is_group = |group: &str| group.len() == 3 && group.parse::<u16>().is_ok();
        if cell.contains(['[', ']', '{', '}']) {
            error.hint(&literal::no_grid(0).message)
        } else if groups.skip(1).any(is_group) {
            error.hint("thousands separators are not read")
        } else {
            error
        }
    })
}

/// The knight starts in the first room and the princess waits in the last, whatever is marked.
fn check_marks(sheet: Sheet<'_>, line: &str, cells: &[&str], ends: [bool; 2]) -> Parsed<()> {
    for mark in MARKS.iter().flat_map(|mark| line.matches(mark)) {
        let cells_before = cells.partition_point(|cell| cell.as_ptr() < mark.as_ptr());
        let (fits, room) = match (mark, ends) {
            ("(K)" | "(k)", [is_first_row, _]) => (is_first_row && cells_before <= 1, "top-left"),
            (_, [_, is_last_row]) => (is_last_row && cells_before == cells.len(), "bottom-right"),
        };
        if !fits {
            let message = format!("{mark} can only mark the {room} room");
            return Err(sheet.error(BadCell, mark, message));
        }
    }
    Ok(())
}

/// Signs that a thousands separator is being taken for a decimal mark, or for the cells' separator.
#[derive(Default)]
struct Grouping<'a> {
    /// The first cell like `1.000`.
    thousand: Option<&'a str>,
    /// Some cell has no point, so the grid was not written with three decimals throughout.
    has_pointless: bool,
    /// The first cell like the `000` of `1,000` or `1 000`.
    tail: Option<&'a str>,
    /// A row starts like `007`, so the grid is simply padded with zeros.
    is_padded: bool,
}

impl<'a> Grouping<'a> {
    fn note(&mut self, sheet: Sheet<'_>, cell: &'a str, previous: Option<&str>) {
        self.has_pointless |= !cell.contains('.');
        if let [
            b'1'..=b'9',
            whole @ ..,
            mark @ (b'.' | b','),
            b'0',
            b'0',
            b'0',
        ] = cell.trim_start_matches(['-', '+']).as_bytes()
            && whole.len() < 3
            && (*mark, sheet.separator) != (b'.', b',')
        {
            self.thousand.get_or_insert(cell);
        }
        if is_zero_padded(cell.as_bytes()) {
            let adjoins = |left: &str| sheet.offset(left) + left.len() + 1 == sheet.offset(cell);
            let may_split = sheet.separator == b',' || sheet.separator == b' ' && cell.len() == 3;
            if previous.is_none() || !cell.starts_with('0') {
                self.is_padded = true;
            } else if may_split && previous.is_some_and(adjoins) {
                self.tail.get_or_insert(cell);
            }
        }
    }

    fn check(self, sheet: Sheet<'_>) -> Parsed<()> {
        let advice = "write plain whole numbers";
        if let Some(cell) = self.thousand {
            let message = format!(
                "{} may have a decimal mark or a thousands separator",
                quote(cell)
            );
            // With three decimals throughout, a program most likely wrote it, and not a spreadsheet.
            if self.has_pointless || !sheet.is_spaced() {
                return Err(sheet.ambiguous(cell, message, advice));
            }
            sheet.warn(
                cell,
                &format!("{message}, and was read as a decimal"),
                advice,
            );
        }
        self.tail
            .filter(|_| !self.is_padded)
            .map_or(Ok(()), |cell| {
                let message = format!(
                    "{} may be a cell or the end of the number before it",
                    quote(cell)
                );
                Err(sheet.ambiguous(cell, message, advice))
            })
    }
}
