//! Fields to cells, once it is known which fields are cells.

use super::lines::{Line, Sheet};
use super::words::MARKS;
use crate::formats::builder::Builder;
use crate::formats::error::{BadCell, Parsed, quote};
use crate::formats::integers;
use crate::formats::number::is_zero_padded;
use crate::formats::pasted::literal;

/// Reads each line as a row, leaving out its first `skip` fields.
pub fn read(sheet: Sheet<'_>, lines: &[Line<'_>], skip: usize) -> Parsed<Builder> {
    let mut builder = Builder::default();
    let mut zeros = LeadingZeros::default();
    for (index, line) in lines.iter().enumerate() {
        let mut parts = line.text.splitn(skip + 1, char::from(sheet.separator));
        let (text, skip) = match parts.nth(skip).filter(|_| line.is_plain) {
            Some(cells) => (
                integers::take_plain(cells, sheet.separator, &mut builder.cells),
                0,
            ),
            None => (line.text, skip),
        };
        let fields = sheet.fields(text);
        let cells = fields.get(skip..).unwrap_or_default();
        for (col, &cell) in cells.iter().enumerate() {
            zeros.note(sheet, cell, cells[..col].last().copied());
            push(sheet, cell, &mut builder)?;
        }
        builder.end_row(sheet.offset(line.text))?;
        if text.contains('(') {
            check_marks(sheet, text, cells, [index == 0, index + 1 == lines.len()])?;
        }
    }
    // Spreadsheets write tabs and semicolons in the languages whose point marks thousands.
    builder.check_points(matches!(sheet.separator, b'\t' | b';'))?;
    zeros.check(sheet)?;
    Ok(builder)
}

fn push(sheet: Sheet<'_>, cell: &str, builder: &mut Builder) -> Parsed<()> {
    if cell.ends_with(',') {
        let message = format!("the comma of {} may end a cell or a row", quote(cell));
        let advice = "use one separator, and put each row on a line of its own";
        return Err(sheet.ambiguous(cell, message, advice));
    }
    builder
        .push_text(sheet.offset(cell), cell)
        .map_err(|error| {
            if cell.contains(['[', ']', '{', '}']) {
                error.hint(&literal::no_grid(0).message)
            } else {
                error
            }
        })
}

/// The knight starts in the first room and the princess waits in the last, whatever is marked.
fn check_marks(sheet: Sheet<'_>, line: &str, cells: &[&str], ends: [bool; 2]) -> Parsed<()> {
    let [is_first_row, is_last_row] = ends;
    for mark in MARKS.iter().flat_map(|mark| line.matches(mark)) {
        let cells_before = cells.partition_point(|cell| cell.as_ptr() < mark.as_ptr());
        let (fits, room) = match mark {
            "(K)" | "(k)" => (is_first_row && cells_before <= 1, "top-left"),
            _ => (is_last_row && cells_before == cells.len(), "bottom-right"),
        };
        if !fits {
            let message = format!("{mark} can only mark the {room} room");
            return Err(sheet.error(BadCell, mark, message));
        }
    }
    Ok(())
}

/// Signs that the separator also stands inside a number, as in `1,000` and `1 000`.
#[derive(Default)]
struct LeadingZeros<'a> {
    /// The first cell like that `000`.
    tail: Option<&'a str>,
    /// A row starts like `007`, so the grid is simply padded with zeros.
    is_padded: bool,
}

impl<'a> LeadingZeros<'a> {
    fn note(&mut self, sheet: Sheet<'_>, cell: &'a str, previous: Option<&str>) {
        if !is_zero_padded(cell.as_bytes()) {
            return;
        }
        let adjoins = |left: &str| sheet.offset(left) + left.len() + 1 == sheet.offset(cell);
        let may_split = sheet.separator == b',' || sheet.separator == b' ' && cell.len() == 3;
        if previous.is_none() || !cell.starts_with('0') {
            self.is_padded = true;
        } else if may_split && previous.is_some_and(adjoins) {
            self.tail.get_or_insert(cell);
        }
    }

    fn check(self, sheet: Sheet<'_>) -> Parsed<()> {
        match self.tail {
            Some(cell) if !self.is_padded => {
                let message = format!(
                    "{} may be a cell or the end of the number before it",
                    quote(cell)
                );
                Err(sheet.ambiguous(cell, message, "write plain whole numbers"))
            }
            _ => Ok(()),
        }
    }
}
