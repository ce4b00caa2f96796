//! Bracketed literals, such as `grid = [[1, 2], [3, 4]]`.
//!
//! `scanner` cuts the text into tokens, `parser` reads each literal, and `around` says what may
//! stand outside them.

mod around;
mod declaration;
mod parser;
mod scanner;

use super::Found;
use crate::formats::Options;
use crate::formats::error::{ErrorAtOffset, LimitExceeded, Parsed};
use crate::formats::number::starts_number;
use crate::solver::GridBuf;
use around::Around;
use parser::Parser;
use scanner::{Opener, Scanner, start_of};

const MAX_GRIDS: usize = 1 << 20;
/// How far past a bracket to look, to tell what it opens.
pub const LOOKAHEAD: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// `[1, 2]` above `[3, 4]`.
    BareRows,
    /// `[1 2; 3 4]`.
    Matrix,
    /// `[[1, 2], [3, 4]]`.
    Grid,
    /// A list of grids.
    Stack,
    TooDeep,
}

/// Whether there is a literal in `text`, outside its comments.
pub fn is_in(text: &str) -> bool {
    let mut scanner = Scanner::new(text);
    let mut from = 0;
    while let Some(ahead) = memchr::memchr3(b'[', b'{', b'(', &text.as_bytes()[from..]) {
        let bracket = from + ahead;
        scanner.start_line(text[..bracket].rfind('\n').map_or(0, |end| end + 1));
        let mut previous = None;
        loop {
            scanner.skip_spaces();
            if matches!(scanner.rest().as_bytes(), [] | [b'\n', ..]) {
                break;
            } else if shape(scanner, previous).is_some() {
                return true;
            }
            previous = Some(scanner.token().text);
        }
        from = scanner.at.max(bracket + 1);
    }
    false
}

/// Whether `text` starts with a list of rows.
pub fn starts(text: &str) -> bool {
    shape(Scanner::new(text), None).is_some_and(|shape| shape != Shape::BareRows)
}

/// The grid of a text that must be one literal and nothing else.
pub fn lone(text: &str) -> Parsed<GridBuf> {
    let text = text
        .trim_end()
        .strip_prefix('`')
        .and_then(|it| it.strip_suffix('`'))
        .unwrap_or(text);
    let mut parser = Parser::new(Scanner::new(text));
    parser.scanner.skip_blank();
    let mut found = Vec::new();
    match shape(parser.scanner, None) {
        Some(shape) => read_one(&mut parser, shape, &mut found)?,
        None => return Err(no_grid(0)),
    }
    parser.scanner.skip_spaces();
    let rest = parser.scanner.rest().trim_start();
    if !rest.is_empty() {
        let at = text.len() - rest.len();
        return Err(ErrorAtOffset::expected(
            "the end of the grid",
            at,
            rest.as_bytes(),
        ));
    }
    match <[Found; 1]>::try_from(found) {
        Ok([(_, grid)]) => grid,
        Err(_) => Err(no_grid(0)),
    }
}

pub fn read(text: &str, options: &Options) -> Parsed<Vec<Found>> {
    let mut parser = Parser::new(Scanner::new(text));
    let mut around = Around::new(text, options);
    let mut found = Vec::new();
    loop {
        parser.scanner.skip_spaces();
        let start = parser.scanner.at;
        if start == text.len() {
            break;
        } else if text[start..].starts_with('\n') {
            parser.scanner.start_line(start + 1);
            around.end_line()?;
        } else if let Some(shape) = shape(parser.scanner, around.previous()) {
            read_one(&mut parser, shape, &mut found)?;
            around.literal(start)?;
            if let Some((_, grid)) = found.last_mut() {
                declaration::check_size(text, start..parser.scanner.at, grid);
            }
        } else {
            around.push(parser.scanner.token())?;
        }
    }
    if found.is_empty() {
        return Err(no_grid(0));
    }
    around.finish()?;
    Ok(found)
}

fn read_one(parser: &mut Parser<'_>, shape: Shape, found: &mut Vec<Found>) -> Parsed<()> {
    let start = parser.scanner.at;
    if found.len() >= MAX_GRIDS {
        return Err(too_many(start));
    }
    match shape {
        Shape::BareRows => found.push(parser.bare_rows()?),
        Shape::Matrix => found.push(parser.alone(Parser::matrix)?),
        Shape::Grid => found.push(parser.alone(Parser::grid)?),
        Shape::Stack => parser.stack(found)?,
        Shape::TooDeep => {
            let message = "brackets nest deeper than the limit of 3";
            return Err(ErrorAtOffset::new(LimitExceeded, start, message));
        }
    }
    Ok(())
}

/// The shape of the literal that starts here, after the token `previous` of its line. A type such
/// as `[[i32; 3]; 2]` and a link such as `[[Home]]` are none, since their first list has no cells,
/// and nor is the bracket of a call or a subscript.
fn shape(mut scanner: Scanner<'_>, previous: Option<&str>) -> Option<Shape> {
    let start = scanner.at;
    let follows_name = scanner.text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    if follows_name && scanner.rest().starts_with(['(', '[']) {
        return None;
    }
    let mut depth = 0;
    let mut closer = "";
    while depth < 4
        && scanner.at - start < LOOKAHEAD
        && let Some(opener) = scanner.opener()
    {
        match opener {
            Opener::Wrapper { length } => scanner.at += length,
            Opener::List { length, closer: it } => {
                scanner.at += length;
                depth += 1;
                closer = it;
            }
        }
        scanner.skip_blank();
    }
    if depth == 0 {
        return None;
    }
    let rest = start_of(scanner.rest(), LOOKAHEAD);
    let (list, after) = rest.split_once([']', '}', ')']).unwrap_or((rest, ""));
    let first_row = list.split(';').next().unwrap_or(list);
    let cells = || {
        first_row
            .split([',', ' ', '\t', '\n'])
            .filter(|cell| !cell.is_empty())
    };
    let is_number =
        |cell: &str| starts_number(cell.trim_start_matches(['"', '\''])) || cell.starts_with("np.");
    let numbers = cells().filter(|cell| is_number(cell)).count();
    let has_next_row = after
        .trim_start_matches([',', ' ', '\n'])
        .starts_with(['[', '{'])
        && after.starts_with(',');
    let is_bracket = scanner.text[start..].starts_with(['[', '{']);
    match depth {
        1 if numbers < 2 || numbers < cells().count() && !list.contains(';') || !is_bracket => None,
        1 if closer == "]" && (list.contains(';') || previous == Some("=") && is_lined(list)) => {
            Some(Shape::Matrix)
        }
        1 => previous.is_none().then_some(Shape::BareRows),
        // Without a comma, parentheses only group.
        2 if closer == ")" && scanner.text[start..].starts_with('(') && !rest.contains(',') => None,
        2 | 3 if numbers == 0 && !list.is_empty() && !has_next_row => None,
        2 => Some(Shape::Grid),
        3 => Some(Shape::Stack),
        _ => Some(Shape::TooDeep),
    }
}

/// Whether line ends divide `cells` into rows. A flat list is broken after a comma, or by NumPy
/// when the line is full.
fn is_lined(cells: &str) -> bool {
    const FULL_LINE: usize = 56;
    !cells.contains(',') && cells.trim().find('\n').is_some_and(|end| end < FULL_LINE)
}

pub fn no_grid(at: usize) -> ErrorAtOffset {
    let message = "expected a list of rows, such as [[1,2],[3,4]], or [[1,2]] for one";
    ErrorAtOffset::malformed(at, message)
}

fn too_many(at: usize) -> ErrorAtOffset {
    let message = format!("more grids than the limit of {MAX_GRIDS} for literals; use JSON Lines");
    ErrorAtOffset::new(LimitExceeded, at, message)
}
