//! The fast path for cells: short plain integers, read eight bytes at a time.

/// Takes the usual cells quickly, and gives the rest of the text and whether that is the row's `]`.
/// With the separator known, where a cell starts depends on nothing but the last one's length.
pub fn short_integers<'a, const WIDTH: usize>(
    mut text: &'a [u8],
    separator: &[u8; WIDTH],
    cells: &mut Vec<i32>,
) -> (&'a [u8], bool) {
    while text.len() >= 10
        && let Some(&word) = text.first_chunk()
        && let Some((cell, length)) = short_integer(u64::from_le_bytes(word))
    {
        if let Some(rest) = text[length..].strip_prefix(separator) {
            cells.push(cell);
            text = rest;
        } else if text[length] == b']' {
            cells.push(cell);
            return (&text[length..], true);
        } else {
            break;
        }
    }
    (text, false)
}

/// The number of fields in a line that has only digits, minus signs and separators, and no empty field.
pub fn plain_width(line: &[u8], separator: u8) -> Option<usize> {
    // It does not leave early, so that it is vectorised.
    let pairs = line.iter().zip(line.get(1..)?);
    let is_numeric = |byte: u8| byte.is_ascii_digit() | (byte == b'-');
    let is_plain = pairs.fold(is_numeric(line[0]), |all, (&previous, &byte)| {
        all & (is_numeric(byte) | (byte == separator) & (previous != separator))
    });
    (is_plain && !line.ends_with(&[separator]))
        .then(|| 1 + memchr::memchr_iter(separator, line).count())
}

/// Takes the usual cells of a plain line, and gives the rest of it. The rest starts one cell early,
/// since a cell's meaning can depend on the one before it.
pub fn take_plain<'a>(text: &'a str, separator: u8, cells: &mut Vec<i32>) -> &'a str {
    let taken = text.len() - short_integers(text.as_bytes(), &[separator], cells).0.len();
    cells.truncate(cells.len() - usize::from(taken > 0));
    let last = text[..taken.saturating_sub(1)].rfind(char::from(separator));
    &text[last.map_or(0, |at| at + 1)..]
}

/// The integer of up to seven characters that starts `word`, and its length. All the bytes are
/// handled at once, because a branch on a sign or a length cannot be predicted.
#[inline]
fn short_integer(word: u64) -> Option<(i32, usize)> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Digits become the bytes 0 to 9, and any other byte sets its top bit in `others`.
    let digits = word ^ (ONES * 0x30);
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
    let length = (others & !0xFF).trailing_zeros() / 8;
    let sign = u32::from(word as u8 == b'-');
    let digits = digits >> (8 * sign);
    let count = length - sign;
    let first = digits as u8;
    if length > 7 || first > 9 || (first == 0) & (count > 1) {
        return None;
    }
    // Join neighbours into numbers of two digits, then four, then eight.
    let value = digits << (64 - 8 * count);
    let value = (value.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let value = (value.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    let value = (value.wrapping_mul(10_000 << 32 | 1) >> 32) as i32;
    Some((
        std::hint::select_unpredictable(sign == 1, -value, value),
        length as usize,
    ))
}
