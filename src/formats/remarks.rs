//! Lines that people and programs put around a table, and that hold none of its fields.

/// Whether a line is empty, or is a spreadsheet's empty row.
pub fn is_empty_row(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t;,|".contains(byte))
}

/// `+---+---+` or `|:-:|`, but not `| - | - |`, which is a row of missing cells.
pub fn is_rule(line: &[u8]) -> bool {
    let is_stroke =
        |pair: &[u8]| matches!(pair, b"--" | b"==" | b"__" | b"-|" | b"-+" | b"-:" | b":-");
    line.iter().all(|byte| b"-=_+|: \t".contains(byte)) && line.windows(2).any(is_stroke)
}

/// `# note`, `// note`, a code fence, or a footer such as `[2 rows x 3 columns]`. A spreadsheet's
/// `#N/A` is none, and nor is a column named `#`.
pub fn is_comment(line: &[u8]) -> bool {
    let after = |text: &[u8], skipped: fn(&&u8) -> bool| text.iter().take_while(skipped).count();
    match line.trim_ascii() {
        [b'/', b'/', ..] | [b'`', b'`', b'`', ..] => true,
        [b'[' | b'(', rest @ ..] => {
            rest[after(rest, |it| it.is_ascii_digit())..].starts_with(b" row")
        }
        line @ [b'#', ..] => match &line[after(line, |it| **it == b'#')..] {
            [b' ', note @ ..] => !matches!(note.trim_ascii_start(), [b'|' | b',' | b';', ..]),
            note => note.first().is_none_or(u8::is_ascii_lowercase),
        },
        _ => false,
    }
}
