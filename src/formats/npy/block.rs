//! Part of a `.npy` array, fetched from its file and turned into grids.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use half::f16;

use super::header::Header;
use crate::formats::error::{BadCell, ReadError};
use crate::formats::file::InputFile;
use crate::formats::number::BadNumber;
use crate::solver::GridBuf;

/// The same rows of some consecutive grids, in the file's order and cell type.
pub struct Block {
    pub header: Header,
    pub grids: Range<usize>,
    pub rows: Range<usize>,
    pub bytes: Vec<u8>,
}

impl Block {
    /// Fetches whole grids, or rows of one grid, from a file that stands at the array's first cell.
    pub fn fetch(
        file: InputFile,
        header: Header,
        grids: Range<usize>,
        rows: Range<usize>,
    ) -> io::Result<Self> {
        let Header {
            size, count, cols, ..
        } = header;
        let mut bytes = vec![0; grids.len() * rows.len() * cols * size];
        // The cells lie in runs of one length. This gives the index of each run's first cell.
        let (run, first_cell): (usize, &dyn Fn(usize) -> usize) = if !header.fortran {
            (bytes.len(), &|_| {
                (grids.start * header.rows + rows.start) * cols
            })
        } else if grids.len() == count {
            (bytes.len() / cols, &|col| {
                (col * header.rows + rows.start) * count
            })
        } else {
            (grids.len() * size, &|run| {
                let (col, row) = (run / rows.len(), rows.start + run % rows.len());
                (col * header.rows + row) * count + grids.start
            })
        };

        // The buffer joins runs that lie close together into one read.
        let mut file = BufReader::with_capacity(2048, file);
        let mut position = 0;
        for (index, out) in bytes.chunks_mut(run).enumerate() {
            let offset = first_cell(index) * size;
            let buffered = file.buffer().len().min(offset - position);
            file.consume(buffered);
            file.get_mut().position += (offset - position - buffered) as u64;
            file.read_exact(out)?;
            position = offset + run;
        }
        Ok(Self {
            header,
            grids,
            rows,
            bytes,
        })
    }

    /// The block's rows of the array's grid `index`.
    pub fn grid(&self, index: usize) -> Result<GridBuf, ReadError> {
        match (self.header.kind, self.header.size) {
            (b'i', 1) => self.convert(index, i8::from_le_bytes, integer),
            (b'i', 2) => self.convert(index, i16::from_le_bytes, integer),
            (b'i', 4) => self.convert(index, i32::from_le_bytes, integer),
            (b'i', _) => self.convert(index, i64::from_le_bytes, integer),
            (b'u', 1) => self.convert(index, u8::from_le_bytes, integer),
            (b'u', 2) => self.convert(index, u16::from_le_bytes, integer),
            (b'u', 4) => self.convert(index, u32::from_le_bytes, integer),
            (b'u', _) => self.convert(index, u64::from_le_bytes, integer),
            (_, 2) => self.convert(index, f16::from_le_bytes, float),
            (_, 4) => self.convert(index, f32::from_le_bytes, float),
            _ => self.convert(index, f64::from_le_bytes, float),
        }
    }

    fn convert<const SIZE: usize, T: Copy + Display>(
        &self,
        index: usize,
        decode: impl Fn([u8; SIZE]) -> T,
        to_cell: impl Fn(T) -> Result<i32, BadNumber>,
    ) -> Result<GridBuf, ReadError> {
        let rows = self.rows.len();
        let cols = self.header.cols;
        let nth = index - self.grids.start;
        let mut stored = self.bytes.as_chunks::<SIZE>().0;
        let mut reordered = Vec::new();
        if self.header.fortran {
            let grids = self.grids.len();
            for row in 0..rows {
                reordered.extend(stored[row * grids + nth..].iter().step_by(rows * grids));
            }
            stored = &reordered;
        } else {
            stored = &stored[nth * rows * cols..][..rows * cols];
        }
        let value = |mut bytes: [u8; SIZE]| {
            if self.header.big_endian {
                bytes.reverse();
            }
            decode(bytes)
        };

        let bad = |(at, &bytes)| Some((at, value(bytes), to_cell(value(bytes)).err()?));
        if let Some((at, value, bad)) = stored.iter().enumerate().find_map(bad) {
            let grid = index + 1;
            let row = self.rows.start + at / cols + 1;
            let col = at % cols + 1;
            let cause = bad.cause();
            let message = format!("grid {grid}, row {row}, column {col}: {value} {cause}");
            return Err(ReadError::binary(BadCell, message));
        }
        let cells: Vec<_> = stored
            .iter()
            .map(|&b| to_cell(value(b)).unwrap_or_default())
            .collect();
        Ok(GridBuf::from_cells(rows, cols, &cells).expect("a header has rows and columns"))
    }
}

fn integer(value: impl TryInto<i32>) -> Result<i32, BadNumber> {
    value.try_into().map_err(|_| BadNumber::OutOfRange)
}

fn float(value: impl Into<f64>) -> Result<i32, BadNumber> {
    let value = value.into();
    match value as i32 {
        cell if f64::from(cell) == value => Ok(cell),
        _ if value.is_nan() => Err(BadNumber::NotANumber),
        i32::MIN | i32::MAX => Err(BadNumber::OutOfRange),
        _ => Err(BadNumber::Fraction),
    }
}
