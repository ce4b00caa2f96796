//! Bracketed literals amid code or prose.
//!
//! Finding one is generous and reading it is strict: whatever looks like a list of rows becomes
//! an entry, so a grid with a mistake is reported and never passed over as prose.

mod margin;
mod operators;
mod parser;
mod remainder;
mod surroundings;
mod syntax;

use std::ops::Range;

use super::Found;
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed};
use crate::formats::number::starts_number;
use margin::Margin;
use parser::Parser;
use syntax::{boundary, closer, is_name, line_before, opener};

const MAX_GRIDS: usize = 1 << 20;
/// How far past a bracket the search looks to tell what it opens.
const LOOKAHEAD: usize = 1024;

/// The grids of a text, and the parts of it that their literals take up.
pub struct Literals {
    pub found: Vec<Found>,
    spans: Vec<Range<usize>>,
}

/// The grids in `text`, or `None` if nothing in it looks like one.
pub fn read(text: &str) -> Parsed<Option<Literals>> {
    let first = text.len() - text.trim_start().len();
    let (mut found, mut spans, mut open, mut stray) = (Vec::new(), Vec::new(), 0_usize, None);
    // The search has reached `at`; the last literal ended at `prose`.
    let (mut at, mut prose) = (0, 0);
    while let Some(bracket) = text[at..]
        .find(['[', '{', '(', ']'])
        .map(|ahead| at + ahead)
    {
        let start = match text.as_bytes()[bracket] {
            b'(' => at + text[at..bracket].trim_end_matches(is_name).len(),
            _ => bracket,
        };
        if let Some(depth) = literal_depth(text, start, start == first) {
            prose = read_one(text, prose, start, depth, &mut found);
            spans.push(start..prose);
            at = prose;
        } else {
            match text.as_bytes()[bracket] {
                b'[' => open += 1,
                b']' if open == 0 => stray = stray.or(Some(bracket)),
                b']' => open -= 1,
                _ => {}
            }
            at = bracket + 1;
        }
        if found.len() > MAX_GRIDS {
            return Err(too_many(start));
        }
    }

    if found.is_empty() {
        let Some(start) = bare_rows_start(text) else {
            return Ok(None);
        };
        found.push((start, Parser::new(text, start).bare_rows()));
        spans.push(start..text.len());
    } else if let Some(at) = stray.filter(|_| found.iter().all(|(_, grid)| grid.is_ok())) {
        // A bracket closed too soon leaves a grid that looks whole, and this as the only sign.
        return Err(ErrorAtOffset::malformed(at, "this `]` closes nothing"));
    }
    Ok(Some(Literals { found, spans }))
}

/// Where bracketed rows start, if they open the text or the lines under a `name:` or `name =`.
fn bare_rows_start(text: &str) -> Option<usize> {
    let start = text.find(['[', '{'])?;
    let (intro, row) = (text[..start].trim_end(), text[start + 1..].trim_start());
    let is_introduced = intro.ends_with([':', '=']) && text[intro.len()..start].contains('\n');
    let is_row = starts_number(row) || row.starts_with([']', '}']);
    (is_row && (intro.is_empty() || is_introduced)).then_some(start)
}

pub fn no_grid(at: usize) -> ErrorAtOffset {
    let message = "expected a list of rows, such as [[1,2],[3,4]], or [[1,2]] for one";
    ErrorAtOffset::malformed(at, message)
}

fn too_many(at: usize) -> ErrorAtOffset {
    let message = format!("more grids than the limit of {MAX_GRIDS} for literals; use JSON Lines");
    ErrorAtOffset::new(LimitExceeded, at, message)
}

/// How many brackets open the literal at `start`, unless it is a type, an index, a call or a remark.
fn literal_depth(text: &str, start: usize, opens_input: bool) -> Option<usize> {
    let (margin, before) = (Margin::of(text, start), line_before(text, start));
    let skip_blank = |text| margin.skip_blank(text);
    let text = &text[start..boundary(text, start + LOOKAHEAD)];
    let (mut rest, mut depth, mut parentheses) = (text, 0, 0);
    while depth < 4
        && let Some((length, closer)) = opener(rest)
    {
        // In `np.array([…])` the search comes to the inner bracket next.
        if depth == 0 && closer == "])" {
            return None;
        }
        (rest, depth) = (skip_blank(&rest[length..]), depth + 1);
        parentheses += usize::from(closer == ")");
    }
    if depth == 0 {
        return None;
    }
    let (row, after) = rest.split_once([']', '}', ')']).unwrap_or((rest, ""));
    let (cells, semicolon) = row
        .split_once(';')
        .map_or((row, false), |(cells, _)| (cells, true));
    let numbers = cells
        .split([',', ' ', '\t', '\n'])
        .filter(|cell| starts_number(cell.trim_matches(['"', '\''])))
        .count();
    let next = skip_blank(after).strip_prefix(',').map(skip_blank);
    let has_next_row = next.is_some_and(|next| opener(next).is_some());
    let has_cells = numbers > 0 || row.is_empty() || has_next_row || opens_input;
    let has_rows = semicolon || before.trim_end().ends_with('=') && is_lined(row);
    let is_tuple = has_next_row || next.is_some_and(|it| it.starts_with(')') || parentheses == 2);
    let is_literal = match depth {
        1 => has_rows && numbers > 1 && text.starts_with('['),
        // Without a comma, bare parentheses only group.
        2 if text.starts_with('(') => is_tuple,
        2 => has_cells,
        // Such as `[([[1]], 7)]`, a list of tests: the search goes on inside it.
        _ if parentheses > 0 => false,
        _ => has_cells || depth > 3,
    };
    is_literal.then_some(depth)
}

/// Whether line ends divide `cells` into rows. A flat list is broken after a comma, or by NumPy
/// when the line is full.
fn is_lined(cells: &str) -> bool {
    const FULL_LINE: usize = 56;
    !cells.contains(',') && cells.trim().find('\n').is_some_and(|end| end < FULL_LINE)
}

/// Reads the literal at `start` into `found`, and gives its end.
fn read_one(text: &str, prose: usize, start: usize, depth: usize, found: &mut Vec<Found>) -> usize {
    let (mut parser, mut grids) = (Parser::new(text, start), Vec::new());
    let read = match depth {
        1 => parser.matrix().map(|grid| grids.push((start, Ok(grid)))),
        2 => parser.grid().and_then(|grid| {
            surroundings::check_declared(text, start..parser.at, &grid)?;
            grids.push((start, Ok(grid)));
            Ok(())
        }),
        3 => parser.list(|parser| {
            let (start, grid) = (parser.at, parser.grid());
            if grids.len() == MAX_GRIDS {
                return Err(too_many(start));
            } else if grid.is_err() {
                parser.at = closing(text, start).max(parser.at);
            }
            let is_stuck = parser.rest().is_empty() || parser.at == start;
            grids.push((start, if is_stuck { Ok(grid?) } else { grid }));
            Ok(())
        }),
        _ => Err(ErrorAtOffset::new(
            LimitExceeded,
            start,
            "brackets nest deeper than the limit of 3",
        )),
    };
    let end = if read.is_ok() {
        parser.at
    } else {
        closing(text, start).max(parser.at)
    };
    match read.and_then(|()| surroundings::check(text, prose, start..end)) {
        Ok(()) => found.append(&mut grids),
        Err(error) => found.push((start, Err(error))),
    }
    end
}

/// Where the brackets that open at `start` are all closed, or the end of the text.
fn closing(text: &str, start: usize) -> usize {
    closer(&text[start..], 0).map_or(text.len(), |at| start + at + 1)
}
