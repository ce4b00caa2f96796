//! The names and types before a literal, such as `int grid[2][3] =` or `Input:`.

use std::ops::Range;

use super::scanner::{Kind, Token};
use crate::formats::error::{ErrorAtOffset, Parsed};
use crate::solver::GridBuf;

/// What joins a declaration to its value.
pub const CONNECTORS: &[&str] = &["=", ":=", "<-", ":"];

/// Where the declaration that ends `tokens` starts: names and types, and then a connector. C++
/// needs none before a brace.
pub fn start(tokens: &[Token<'_>], is_braced: bool) -> usize {
    let end = match tokens {
        [.., last] if CONNECTORS.contains(&last.text) => tokens.len() - 1,
        [.., kind, name] if is_braced && kind.text.ends_with('>') && name.kind == Kind::Word => {
            tokens.len()
        }
        _ => return tokens.len(),
    };
    let mut depth = 0_usize;
    let mut start = tokens.len();
    for (at, token) in tokens[..end].iter().enumerate().rev() {
        match (token.kind, token.text) {
            (Kind::Word, _) => {}
            (Kind::Number, number) if !number.starts_with(['-', '+']) => {}
            (_, "]" | ">" | ">>" | ">>>") => depth += token.text.len(),
            (_, "[" | "<") if depth > 0 => depth -= 1,
            (_, "," | ";") if depth > 0 => {}
            (_, ":" | "&" | "$" | "'" | "\"") => {}
            _ => break,
        }
        if depth == 0 && (start < tokens.len() || token.kind == Kind::Word) {
            start = at;
        }
    }
    start
}

/// The name in `Input: grid =`, `let grid: Vec<Vec<i32>> =` or `int grid[2][3] =`.
pub fn name<'a>(declaration: &[Token<'a>]) -> Option<&'a str> {
    let (_, tokens) = declaration.split_last()?;
    let is_type = |token: &Token<'_>| ["[", "<"].contains(&token.text);
    let end = match tokens.iter().rposition(|token| token.text == ":") {
        Some(colon) if tokens[colon..].iter().any(is_type) && !ends_in_name(tokens) => colon,
        _ if declaration.last()?.kind == Kind::Word => declaration.len(),
        _ => tokens.len(),
    };
    let mut depth = 0;
    let is_name = |token: &&Token<'_>| {
        depth += i32::from(token.text == "]") - i32::from(token.text == "[");
        depth == 0 && token.kind == Kind::Word
    };
    declaration[..end]
        .iter()
        .rev()
        .find(is_name)
        .map(|token| token.text)
}

fn ends_in_name(tokens: &[Token<'_>]) -> bool {
    tokens.last().is_some_and(|token| token.kind == Kind::Word)
}

/// The sides in the `[2][3]`, `[][3]` or `[2,3]` before a literal's first brace.
fn size(text: &str, literal: Range<usize>) -> Option<[&str; 2]> {
    let brace = literal.start + text[literal].find('{')?;
    let before = text[..brace].trim_end_matches([' ', '\t', '\n', '=']);
    let sides = before
        .trim_end_matches(char::is_alphanumeric)
        .strip_suffix(']')?;
    let (front, last) = sides.rsplit_once('[')?;
    let (height, width) = match front.strip_suffix(']') {
        Some(front) => (front.rsplit_once('[')?.1, last),
        None => last.split_once(',')?,
    };
    Some([height.trim(), width.trim()])
}

/// C and Go fill `int d[3][3] = {{1}}` with zeros, so a declared size must be the grid's.
pub fn check_size(text: &str, literal: Range<usize>, grid: &mut Parsed<GridBuf>) {
    let (Ok(cells), Some([height, width])) = (&grid, size(text, literal.clone())) else {
        return;
    };
    let rows = cells.as_grid().rows();
    let cols = cells.as_grid().cols();
    let height = height.parse().unwrap_or(rows);
    let width = width.parse().unwrap_or(cols);
    if (height, width) != (rows, cols) {
        let message = format!("{height} x {width} is declared, but {rows} x {cols} is written");
        let advice = "write out every cell";
        *grid = Err(ErrorAtOffset::ambiguous(literal.start, message, advice));
    }
}
