//! The header of a `.npy` array: a Python dictionary of three known keys.
//!
//! It is read here because a general Python parser, given a damaged file, allocates and
//! multiplies whatever sizes it finds.

use crate::formats::error::{EmptyGrid, LimitExceeded, MalformedInput, ReadError, quote};

const SHAPES: &str = "expected (rows, columns) or (grids, rows, columns)";

#[derive(Clone, Copy)]
pub struct Header {
    /// `i`, `u` or `f`.
    pub kind: u8,
    /// The bytes in one cell.
    pub size: usize,
    pub big_endian: bool,
    /// The first index varies fastest, so the grids of a stack are interleaved.
    pub fortran: bool,
    /// Whether the array has a third dimension, which counts its grids.
    pub is_stack: bool,
    pub count: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Header {
    /// Reads `{'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }`.
    pub fn parse(text: &[u8]) -> Result<Self, ReadError> {
        let malformed = ReadError::malformed;
        let damaged = || malformed(format!("the .npy header is damaged: {}", quote(text)));
        let text = String::from_utf8_lossy(text)
            .replace([' ', '\t', '\n'], "")
            .replace('"', "'");
        let value = |key: &str, ends: &[char]| {
            let (_, rest) = text.split_once(key).ok_or_else(damaged)?;
            rest.split_once(ends)
                .map(|(value, _)| value)
                .ok_or_else(damaged)
        };

        let descr = value("'descr':", &[',', '}'])?.trim_matches('\'');
        let (order, kind, size) = match *descr.as_bytes() {
            [
                order @ (b'<' | b'>' | b'|'),
                kind @ (b'i' | b'u'),
                size @ b'1',
            ]
            | [
                order @ (b'<' | b'>'),
                kind @ (b'i' | b'u' | b'f'),
                size @ (b'2' | b'4' | b'8'),
            ] => (order, kind, usize::from(size - b'0')),
            [b'[', ..] => {
                let cause = "the array is structured, with named fields";
                let advice = "save a plain array, as structured_to_unstructured makes";
                return Err(malformed(format!("{cause}; {advice}")));
            }
            _ => {
                let expected = "expected integers, float16, float32 or float64";
                return Err(malformed(format!(
                    "the array's type is {}; {expected}",
                    quote(descr)
                )));
            }
        };
        let fortran = match value("'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return Err(damaged()),
        };
        let shape = value("'shape':(", &[')'])?;
        // Python 2 wrote `3L`.
        let lengths = shape
            .split_terminator(',')
            .map(|axis| axis.trim_end_matches('L').parse());
        let lengths: Vec<usize> = lengths.collect::<Result<_, _>>().map_err(|_| damaged())?;
        let shaped = |reason, cause: &str| {
            let shape = quote(format!("({shape})"));
            Err(ReadError::binary(
                reason,
                format!("the array's shape is {shape}; {cause}"),
            ))
        };
        let (count, rows, cols) = match lengths[..] {
            [rows, cols] => (1, rows, cols),
            [count, rows, cols] => (count, rows, cols),
            _ => return shaped(MalformedInput, SHAPES),
        };
        if rows == 0 || cols == 0 {
            return shaped(EmptyGrid, "expected at least one row and one column");
        }
        let bytes = [count.max(1), rows, cols]
            .into_iter()
            .try_fold(size, usize::checked_mul);
        if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
            return shaped(LimitExceeded, "no file is that large");
        }
        let big_endian = order == b'>';
        let is_stack = lengths.len() == 3;
        Ok(Self {
            kind,
            size,
            big_endian,
            fortran,
            is_stack,
            count,
            rows,
            cols,
        })
    }

    pub fn grid_bytes(self) -> usize {
        self.rows * self.cols * self.size
    }
}
