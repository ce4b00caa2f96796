//! What word processors, web pages and input methods do to plain text, undone.

use std::borrow::Cow;

/// Swaps each character for its plain twin, so that columns stay where they were.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && memchr::memchr2(b'\x0B', b'\x0C', text.as_bytes()).is_none() {
        return text.into();
    }
    let swapped = text.char_indices().filter_map(|(at, character)| {
        Some(match character {
            '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2060}' | '\u{FEFF}' => return None,
            '\x0B' | '\x0C' | '\u{85}' | '\u{2028}' | '\u{2029}' => '\n',
            '\u{A0}' | '\u{2009}' | '\u{202F}' if groups_digits(text, at, character) => character,
            '\u{80}'.. if character.is_whitespace() => ' ',
            '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{FE63}' => '-',
            '“' | '”' | '„' => '"',
            '‘' | '’' => '\'',
            '、' => ',',
            '│' | '┃' | '║' | '┆' => '|',
            // The rest of the box-drawing block only ever makes rule lines.
            '\u{2500}'..='\u{257F}' => '=',
            '！'..='～' => char::from((u32::from(character) - 0xFEE0) as u8),
            _ => character,
        })
    });
    let mut plain = String::with_capacity(text.len());
    plain.extend(swapped);
    plain.into()
}

/// Whether the space at `at` may be the one in `1 000`, which must not come to separate two cells.
fn groups_digits(text: &str, at: usize, space: char) -> bool {
    text[..at].ends_with(|c: char| c.is_ascii_digit())
        && text[at + space.len_utf8()..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count()
            == 3
}
