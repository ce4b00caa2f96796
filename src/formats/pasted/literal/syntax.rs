//! How programming languages open a list, write a number and leave a comment.

use crate::formats::error::{AmbiguousInput, ErrorAtOffset, Parsed, quote};
use crate::formats::number;

pub fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.:!&@".contains(character)
}

/// The length of the `[`, `{` or `(` that opens a list, with whatever names its type, and its closer.
/// Only known constructors count: `range(3)` and `vector<int>(3, 0)` do not list their cells.
pub fn opener(text: &str) -> Option<(usize, &'static str)> {
    const LISTS: &[&str] = &[
        "", "of", "asList", "List", "Array", "Vector", "Seq", "c", "rbind",
    ];
    const WRAPPERS: &[&str] = &["array", "from", "list"];

    let text = &text[..boundary(text, 64)];
    if let Some(length) = typed_brace(text) {
        return Some((length, "}"));
    }
    let (path, rest) = text.split_at(text.find(|c| !is_name(c))?);
    let name = path.rsplit(['.', ':', '&', '@']).next()?;
    let (brackets, closer) = match rest.as_bytes() {
        [b'[', ..] if matches!(path.trim_start_matches(['&', '@']), "" | "vec!") => (1, "]"),
        [b'{', ..] if path.is_empty() => (1, "}"),
        [b'(', b'[', ..] if WRAPPERS.contains(&name) => (2, "])"),
        [b'(', ..] if LISTS.contains(&name) || name.ends_with("Of") => (1, ")"),
        // PHP's, and not `np.array`.
        [b'(', ..] if path == "array" => (1, ")"),
        _ => return None,
    };
    Some((path.len() + brackets, closer))
}

/// The length of `new int[] {`, `vector<int>{` or `[]int{`.
fn typed_brace(text: &str) -> Option<usize> {
    let (name, _) = text.split_once('{')?;
    let is_type = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_:<>[]() ".contains(c))
        && (["new ", "new[", "new("]
            .iter()
            .any(|new| name.starts_with(new))
            || name.starts_with(char::is_alphabetic) && name.trim_end().ends_with('>')
            || name.starts_with('[') && name.ends_with(char::is_alphanumeric));
    is_type.then_some(name.len() + 1)
}

/// The offset of the bracket that leaves none open, if `depth` of them are open before `text`.
pub fn closer(text: &str, mut depth: isize) -> Option<usize> {
    text.bytes().position(|byte| {
        depth += isize::from(b"[{(".contains(&byte)) - isize::from(b"]})".contains(&byte));
        depth <= 0 && b"]})".contains(&byte)
    })
}

/// The last character boundary at or before `at`.
pub fn boundary(text: &str, at: usize) -> usize {
    (0..=at.min(text.len()))
        .rfind(|&at| text.is_char_boundary(at))
        .unwrap_or(0)
}

/// The line of `at`, up to there. A long one is cut, since it may be asked for at every bracket.
pub fn line_before(text: &str, at: usize) -> &str {
    let before = &text[boundary(text, at.saturating_sub(256))..at];
    memchr::memrchr(b'\n', before.as_bytes()).map_or(before, |end| &before[end + 1..])
}

/// The cell that starts `text`, as written.
pub fn token(text: &str) -> &str {
    let (bytes, mut end) = (text.as_bytes(), 0);
    // NumPy prints its scalars as `np.int64(4)`.
    let mut in_call = text.starts_with("np.");
    while let [byte, rest @ ..] = &bytes[end..] {
        match (byte, rest) {
            (b')', _) if in_call => in_call = false,
            (b' ' | b'\t' | b'\n' | b',' | b';' | b']' | b'}' | b')' | b'#' | b'\\', _) => break,
            (b'/', [b'/' | b'*', ..]) => break,
            _ => {}
        }
        end += 1;
    }
    &text[..end]
}

/// The value of a token at offset `at`, such as `-4`, `4.`, `1_000`, `4L` or `4i32`.
pub fn cell(token: &str, at: usize) -> Parsed<i32> {
    const SUFFIXES: &[&str] = &["i8", "i16", "i32", "i64", "isize", "LL", "L", "n", "f"];

    if number::is_zero_padded(token.as_bytes()) {
        let cause = "starts with 0, so it may be octal, or the end of a number like 1,000";
        return Err(ErrorAtOffset::new(
            AmbiguousInput,
            at,
            format!("{} {cause}", quote(token)),
        ));
    }
    number::parse(token.as_bytes()).or_else(|_| {
        let bare = match token.split_once('(') {
            Some((name, rest)) if name.starts_with("np.int") || name.starts_with("np.float") => {
                rest.strip_suffix(')')
            }
            _ if !number::starts_number(token) => None,
            _ => SUFFIXES
                .iter()
                .find_map(|suffix| token.strip_suffix(suffix)),
        };
        let digits = bare.unwrap_or(token);
        let digits = if number::starts_number(digits) {
            &digits.replace('_', "")
        } else {
            digits
        };
        number::parse(digits.as_bytes()).map_err(|bad| bad.error(at, token.as_bytes()))
    })
}
