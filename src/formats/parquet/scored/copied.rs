//! The table's own columns, which are copied without being decoded.

use std::io::{BufReader, Read, Take, Write};

use bytes::Bytes;
use parquet::{
    basic::ColumnOrder,
    column::writer::ColumnCloseResult,
    errors::Result,
    file::{
        metadata::{ColumnChunkMetaData, RowGroupMetaData},
        reader::{ChunkReader, Length},
        writer::SerializedRowGroupWriter,
    },
};

use crate::formats::{
    file::InputFile,
    parquet::{
        ParquetFile,
        error::{damaged, encrypted},
        pages::is_encrypted,
    },
};

const READ_BUFFER_BYTES: u64 = 256 << 10;
/// Enough of a page to tell whether it is encrypted.
const PAGE_START_BYTES: u64 = 16;

/// Refuses a file with a column whose copy could not be read.
pub fn check(source: &ParquetFile) -> Result<()> {
    let groups = source.metadata.row_groups();
    for chunk in groups.iter().flat_map(RowGroupMetaData::columns) {
        let (start, length) = chunk.byte_range();
        if chunk.file_path().is_some() || start + length > source.file.length() {
            return Err(damaged("a column lies outside the file"));
        }
        let page_start = length.min(PAGE_START_BYTES) as usize;
        if is_encrypted(&source.file.get_bytes(start, page_start)?) {
            return Err(encrypted());
        }
    }
    Ok(())
}

pub fn append<W: Write + Send>(
    source: &ParquetFile,
    original: &RowGroupMetaData,
    group: &mut SerializedRowGroupWriter<'_, W>,
) -> Result<()> {
    for (index, chunk) in original.columns().iter().enumerate() {
        let (_, length) = chunk.byte_range();
        let order = source.metadata.file_metadata().column_order(index);
        let description = ColumnCloseResult {
            bytes_written: length,
            rows_written: original.num_rows() as u64,
            metadata: with_valid_statistics(chunk, order)?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        let file = &source.file;
        group.append_column(&StoredChunk { file, length }, description)?;
    }
    Ok(())
}

/// The new footer declares the order of each column's type. A minimum and maximum that were found
/// in another `order` could make readers skip rows that they want.
fn with_valid_statistics(
    chunk: &ColumnChunkMetaData,
    order: ColumnOrder,
) -> Result<ColumnChunkMetaData> {
    match order {
        ColumnOrder::TYPE_DEFINED_ORDER(_) => Ok(chunk.clone()),
        _ => chunk.clone().into_builder().clear_statistics().build(),
    }
}

/// Reads one column chunk in large blocks, and nothing past it.
struct StoredChunk<'a> {
    file: &'a InputFile,
    length: u64,
}

impl Length for StoredChunk<'_> {
    fn len(&self) -> u64 {
        self.file.length()
    }
}

impl ChunkReader for StoredChunk<'_> {
    type T = BufReader<Take<InputFile>>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let capacity = self.length.min(READ_BUFFER_BYTES) as usize;
        let chunk = self.file.at(start).take(self.length);
        Ok(BufReader::with_capacity(capacity, chunk))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}
