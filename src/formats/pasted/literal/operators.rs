//! Operators, methods and well-known functions that are applied to a literal.

use std::ops::Range;

use super::LOOKAHEAD;
use super::syntax::{boundary, closer, is_name, line_before};
use crate::formats::number::starts_number;

/// Calls that make an array, beside which any operator is arithmetic and never punctuation.
const ARRAYS: &[&str] = &["array(", "matrix(", "tensor(", "Tensor(", "DataFrame("];
const ARITHMETIC: [char; 7] = ['*', '+', '-', '/', '%', '@', '^'];
const TRANSFORMS: &[&str] = &[
    "abs",
    "flip",
    "fliplr",
    "flipud",
    "negative",
    "reversed",
    "rot90",
    "sorted",
    "transpose",
];
const CONVERSIONS: &[&str] = &["astype", "copy", "into", "to_vec", "tolist"];
const ASSERTIONS: &[&str] = &[
    "isEqualTo",
    "should",
    "to",
    "toBe",
    "toEqual",
    "toStrictEqual",
];

/// What is applied to `literal`, as written.
pub fn applied(text: &str, literal: Range<usize>) -> Option<&str> {
    // A call may open on the line above.
    let code = text[..literal.start].trim_end();
    let before = line_before(
        text,
        if code.ends_with('(') {
            code.len()
        } else {
            literal.start
        },
    );
    let mut after = &text[literal.end..boundary(text, literal.end + LOOKAHEAD)];
    if before.ends_with("**") {
        after = after.strip_prefix("**").unwrap_or(after);
    }
    let is_array = ARRAYS.iter().any(|call| before.ends_with(call));
    let is_quoted = before.matches('\'').count() % 2 == 1;
    prefix(before, is_array).or_else(|| suffix(after, is_array, is_quoted))
}

/// The operator of `-np.array(…)` or `3 * […]`, but not a bullet or Markdown's stars.
fn prefix(line: &str, is_array: bool) -> Option<&str> {
    let before = line.trim_end_matches(|c| is_name(c) || c == '(');
    let mut calls = line[before.len()..].split_inclusive(['.', '(']);
    let transform =
        calls.find_map(|call| call.strip_suffix('(').filter(|it| TRANSFORMS.contains(it)));
    let spaced = before.trim_end_matches(' ');
    let operand = match is_array {
        true => spaced.trim_end_matches(ARITHMETIC),
        false => spaced.strip_suffix(['*', '+']).unwrap_or(spaced),
    };
    let has_operand = operand.len() < spaced.len()
        && operand
            .trim_end_matches(' ')
            .ends_with(|c: char| c.is_alphanumeric() || c == ')');
    let sign = before.ends_with('-').then_some("-");
    transform
        .or(has_operand.then(|| &spaced[operand.len()..]))
        .or(sign)
}

/// The operator of `[…] * 3`, `[…][::-1]` or `np.array(…, int).copy().T`.
fn suffix(mut after: &str, is_array: bool, is_quoted: bool) -> Option<&str> {
    loop {
        let next = after.trim_start();
        if next.starts_with([',', ')']) {
            after = after_call(next)?;
        } else if let Some(method) = next
            .strip_prefix('.')
            .filter(|it| it.starts_with(char::is_alphabetic))
        {
            let rest = method.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            let name = &method[..method.len() - rest.len()];
            if !CONVERSIONS.contains(&name) {
                return (!ASSERTIONS.contains(&name)).then(|| &next[..=name.len()]);
            }
            after = after_call(rest.strip_prefix('(')?)?;
        } else if after.starts_with('[') && !after.starts_with("[[") {
            return Some("[");
        } else if after.trim_start_matches('.').starts_with('\'') && !is_quoted {
            return Some("'");
        } else {
            return infix(after.trim_start_matches(' '), is_array);
        }
    }
}

/// The operator that starts `text`, if an operand follows and it is not a comment, dash or arrow.
fn infix(text: &str, is_array: bool) -> Option<&str> {
    let is_symbol = |c| ARITHMETIC.contains(&c) || "&<>".contains(c);
    let rest = text
        .strip_prefix('.')
        .unwrap_or(text)
        .trim_start_matches(is_symbol);
    let (operator, operand) = (
        &text[..text.len() - rest.len()],
        rest.trim_start_matches(' '),
    );
    let is_value = starts_number(operand) || operand.starts_with(['[', '(']);
    let is_operand = is_value || operand.starts_with(char::is_alphabetic);
    let is_applied = match operator.trim_start_matches('.') {
        "" | "->" | "-->" | "/*" | "*/" | "<" | "</" => false,
        _ if is_array => is_operand,
        "-" | "%" | "**" => is_value,
        "*" | "+" | "/" | "^" | "*-" | "/-" => is_operand,
        _ => false,
    };
    is_applied.then_some(operator)
}

/// What follows the parenthesis that ends a call's remaining arguments.
fn after_call(arguments: &str) -> Option<&str> {
    arguments[closer(arguments, 1)?..].strip_prefix(')')
}
