//! The layouts of programming contests: perhaps a count of cases, then each grid under its size.

use super::lines::{Line, Sheet};
use crate::formats::error::{ErrorAtOffset, MalformedInput, Parsed, RaggedGrid};
use crate::solver::counted;

pub struct Case<'a> {
    pub size_line: &'a Line<'a>,
    pub rows: usize,
    pub cols: usize,
    /// One line a row, one line a cell, or all the cells on one line.
    pub lines: &'a [Line<'a>],
}

type ReadSize = fn(&mut Layout<'_>) -> Parsed<[usize; 2]>;

/// The ways to give a size: `2 3`; `3` for a square; and `2`, then `3` on the next line.
const SIZES: [ReadSize; 3] = [
    |layout| layout.sizes(),
    |layout| layout.sizes().map(|[side]| [side, side]),
    |layout| Ok([layout.sizes::<1>()?[0], layout.sizes::<1>()?[0]]),
];

/// The cases of the layout that accounts for every line, or the error of the one that came closest.
pub fn cases<'a>(
    sheet: Sheet<'a>,
    lines: &'a [Line<'a>],
) -> Result<Vec<Case<'a>>, Option<ErrorAtOffset>> {
    let mut closest = None;
    let mut most = 0;
    for size in SIZES {
        for has_count in [true, false] {
            let mut layout = Layout {
                sheet,
                rest: lines,
                last: &lines[0],
                rows_fitted: 0,
            };
            match layout.cases(size, has_count) {
                Ok(cases) => return Ok(cases),
                Err(error) if layout.rows_fitted > most => {
                    closest = Some(error);
                    most = layout.rows_fitted;
                }
                Err(_) => {}
            }
        }
    }
    Err(closest)
}

/// The numbers of a line like `2 3` or `2x3`.
pub fn sizes<const COUNT: usize>(line: &Line<'_>) -> Option<[usize; COUNT]> {
    let parts = line
        .text
        .split([' ', '\t', ',', ';', 'x', '×'])
        .filter(|part| !part.is_empty());
    let sizes: Option<Vec<_>> = parts
        .take(COUNT + 1)
        .map(|part| part.parse().ok())
        .collect();
    sizes?.try_into().ok()
}

struct Layout<'a> {
    sheet: Sheet<'a>,
    rest: &'a [Line<'a>],
    /// The last size line read.
    last: &'a Line<'a>,
    rows_fitted: usize,
}

impl<'a> Layout<'a> {
    fn cases(&mut self, size: ReadSize, has_count: bool) -> Parsed<Vec<Case<'a>>> {
        let first = self.last;
        let count = has_count.then(|| self.sizes::<1>()).transpose()?;
        let mut cases = vec![self.case(size)?];
        // Without a count, some inputs end with a size of zero.
        let is_end = |line| !has_count && (sizes(line) == Some([0, 0]) || sizes(line) == Some([0]));
        while !(self.rest.is_empty() || matches!(self.rest, [line] if is_end(line))) {
            cases.push(self.case(size)?);
        }
        match count {
            Some([count]) if count != cases.len() => {
                let count = counted(count, "case");
                let found = cases.len();
                let message = format!("this line announces {count}, but the text has {found}");
                Err(self.sheet.error(MalformedInput, first.text, message))
            }
            _ => Ok(cases),
        }
    }

    fn case(&mut self, size: ReadSize) -> Parsed<Case<'a>> {
        let size_line = self.rest.first().unwrap_or(self.last);
        let [rows, cols] = size(self)?;
        let cells = rows.saturating_mul(cols);
        let is_column = |lines: &[Line<'_>]| lines.iter().all(|line| line.width == 1);
        let (height, width) = match self.rest {
            [line, ..] if rows.min(cols) > 1 && line.width == cells => (1, cells),
            rest if rest.get(..cells).is_some_and(is_column) => (cells, 1),
            _ => (rows, cols),
        };
        let lines = self
            .rest
            .split_off(..height.min(self.rest.len()))
            .unwrap_or_default();
        for (index, line) in lines.iter().enumerate() {
            if index > 0 && line.after_comment {
                let message = "the comment above may end a grid, or be a row with a wall";
                return Err(self.sheet.ambiguous(line.text, message, "remove it"));
            } else if line.width != width {
                let found = counted(line.width, "cell");
                let message =
                    format!("the row has {found}, but its size line says {rows} x {cols}");
                return Err(self.sheet.error(RaggedGrid, line.text, message));
            }
            self.rows_fitted += 1;
        }
        if lines.len() < height {
            let found = counted(lines.len(), "row");
            let message = format!("the size line says {rows} x {cols}, but it has {found} below");
            return Err(self.sheet.error(MalformedInput, size_line.text, message));
        }
        Ok(Case {
            size_line,
            rows,
            cols,
            lines,
        })
    }

    fn sizes<const COUNT: usize>(&mut self) -> Parsed<[usize; COUNT]> {
        let sizes = self.rest.split_first().and_then(|(line, rest)| {
            self.last = line;
            self.rest = rest;
            sizes(line).filter(|sizes| !sizes.contains(&0))
        });
        let text = self.last.text;
        let what = "a size line or the end, after the rows announced";
        sizes.ok_or_else(|| ErrorAtOffset::expected(what, self.sheet.offset(text), text.as_bytes()))
    }
}
