//! One cell, from its decimal text. No floating point is involved, so nothing is rounded.

use super::error::{BadCell, ErrorAtOffset, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadNumber {
    NotANumber,
    Fraction,
    OutOfRange,
}

impl BadNumber {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NotANumber => "is not a number",
            Self::Fraction => "is not a whole number",
            Self::OutOfRange => "is outside the 32-bit range, -2147483648 to 2147483647",
        }
    }

    /// The error of the cell `text` at offset `at`.
    pub fn error(self, at: usize, text: &[u8]) -> ErrorAtOffset {
        let message = match text {
            [] => "the cell is empty".into(),
            _ if is_ellipsis(text) => format!(
                "{} stands for cells that were left out; the print was abbreviated, so save the \
                 grid to a file instead",
                quote(text)
            ),
            _ => format!("{} {}", quote(text), self.cause()),
        };
        ErrorAtOffset::new(BadCell, at, message)
    }

    /// The same for a cell that a person or a spreadsheet may have written.
    pub fn text_error(self, at: usize, text: &str) -> ErrorAtOffset {
        let error = self.error(at, text.as_bytes());
        let groups = text.split([',', '.', ' ', '\'', '\u{A0}', '\u{2009}', '\u{202F}']);
        let is_group = |group: &str| group.len() == 3 && group.parse::<u16>().is_ok();
        if groups.skip(1).any(is_group) {
            error.hint("thousands separators are not read")
        } else {
            error
        }
    }
}

pub fn is_ellipsis(text: &[u8]) -> bool {
    text.starts_with(b"..") || text.starts_with("…".as_bytes())
}

/// Whether `text` begins as a number does.
pub fn starts_number(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '.'])
        .starts_with(|c: char| c.is_ascii_digit())
}

/// Whether `text` is a number, though perhaps not one that a cell may hold.
pub fn is_number(text: &str) -> bool {
    parse(text.as_bytes()) != Err(BadNumber::NotANumber)
}

/// Whether `text` is like `-4.000` or `12,000`.
pub fn may_be_thousands(text: &[u8]) -> bool {
    match signed(text).1 {
        [b'1'..=b'9', whole @ .., b'.' | b',', b'0', b'0', b'0'] => whole.len() < 3,
        _ => false,
    }
}

/// Whether `text` begins like `007` or `-01`.
pub fn is_zero_padded(text: &[u8]) -> bool {
    matches!(signed(text).1, [b'0', b'0'..=b'9', ..])
}

/// Reads `-4`, `+4`, `4.`, `4.0`, `4,0` or `0.4e+01`.
pub fn parse(text: &[u8]) -> Result<i32, BadNumber> {
    let (sign, rest) = signed(text);
    let (whole, rest) = digits(rest);
    let (fraction, rest) = match rest {
        [b'.' | b',', rest @ ..] => digits(rest),
        _ => (&[][..], rest),
    };
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', rest @ ..] => match (signed(rest).0, digits(signed(rest).1)) {
            (sign, (digits @ [_, ..], [])) => sign * append(0, digits),
            _ => return Err(BadNumber::NotANumber),
        },
        _ => return Err(BadNumber::NotANumber),
    };
    if whole.is_empty() && fraction.is_empty() {
        return Err(BadNumber::NotANumber);
    }

    // The exponent moves the point, and only zeros may be left behind it.
    let (whole, dropped) = whole.split_at((whole.len() as i64 + exponent.min(0)).max(0) as usize);
    let (raised, fraction) = fraction.split_at(exponent.clamp(0, fraction.len() as i64) as usize);
    if dropped.iter().chain(fraction).any(|&digit| digit != b'0') {
        return Err(BadNumber::Fraction);
    }
    let zeros = (exponent - raised.len() as i64).clamp(0, 10) as usize;
    let magnitude = append(append(append(0, whole), raised), &[b'0'; 10][..zeros]);
    i32::try_from(sign * magnitude).map_err(|_| BadNumber::OutOfRange)
}

fn signed(text: &[u8]) -> (i64, &[u8]) {
    match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] => (1, rest),
        _ => (1, text),
    }
}

fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Writes digits after `value`, stopping at a size that is beyond any cell or input.
fn append(value: i64, digits: &[u8]) -> i64 {
    digits.iter().fold(value, |value, digit| {
        (value * 10 + i64::from(digit - b'0')).min(1 << 40)
    })
}
