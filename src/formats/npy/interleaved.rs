//! Separates the grids of a large stack in Fortran order, or the rows of a wide grid.
//!
//! Such a stack holds the first cell of every grid, then the second of every grid, and so on. To get
//! one grid would take a pass over the whole file, so one pass sorts them all into a temporary file.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::BLOCK_BYTES;
use super::header::Header;
use crate::formats::file::InputFile;

/// Reading in runs of this many bytes is quick enough without sorting.
const LONG_RUN: usize = 2048;

/// Gives a file that holds the grids one after another, each still in column order. It gives none if
/// that would not help, or if there is no room for it.
pub fn separate(mut cells: InputFile, header: Header) -> io::Result<Option<InputFile>> {
    let Header { size, count, .. } = header;
    let grid_bytes = header.grid_bytes();
    let grids_in_block = BLOCK_BYTES / grid_bytes;
    let step = BLOCK_BYTES / count / size * size;
    let helps = header.fortran && count > grids_in_block.max(1) && step > grids_in_block * size;
    let file = (helps && grids_in_block * size < LONG_RUN).then(tempfile::tempfile);
    let Some(Ok(file)) = file else {
        return Ok(None);
    };

    let mut block = Vec::new();
    let mut sorted = Vec::new();
    for start in (0..grid_bytes).step_by(step) {
        let run = step.min(grid_bytes - start);
        block.resize(run * count, 0);
        sorted.resize(run * count, 0);
        cells.read_exact(&mut block)?;
        match size {
            1 => transpose::<1>(&block, &mut sorted, count),
            2 => transpose::<2>(&block, &mut sorted, count),
            4 => transpose::<4>(&block, &mut sorted, count),
            _ => transpose::<8>(&block, &mut sorted, count),
        }
        for (grid, part) in sorted.chunks(run).enumerate() {
            if file
                .write_all_at(part, (grid * grid_bytes + start) as u64)
                .is_err()
            {
                return Ok(None);
            }
        }
    }
    InputFile::new(file).map(Some)
}

/// The same for a lone grid, whose rows are interleaved just as a stack's grids are.
pub fn in_row_order(cells: InputFile, header: Header) -> io::Result<Option<InputFile>> {
    if header.count > 1 {
        return Ok(None);
    }
    separate(
        cells,
        Header {
            count: header.rows,
            rows: 1,
            ..header
        },
    )
}

/// Turns rows of `width` cells into columns, a few rows at a time so that they stay in the cache.
fn transpose<const SIZE: usize>(rows: &[u8], columns: &mut [u8], width: usize) {
    const BAND: usize = 64;
    let rows = rows.as_chunks::<SIZE>().0;
    let columns = columns.as_chunks_mut::<SIZE>().0;
    let height = rows.len() / width;
    for (number, band) in rows.chunks(BAND * width).enumerate() {
        for (col, column) in columns.chunks_exact_mut(height).enumerate() {
            for (cell, row) in column[number * BAND..]
                .iter_mut()
                .zip(band.chunks_exact(width))
            {
                *cell = row[col];
            }
        }
    }
}
