//! The description at the end of a Parquet file, and the checks that it describes the whole file.

use std::io::{self, Read};

use memchr::memmem;
use parquet::{
    errors::Result,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader},
        reader::ChunkReader,
    },
};

use super::error::{damaged, encrypted, miscounted, refused};
use crate::formats::{error::MalformedInput, file::InputFile};

/// A file starts and ends with these bytes.
pub const MAGIC: &[u8; 4] = b"PAR1";
const MAGIC_BYTES: u64 = MAGIC.len() as u64;
/// The footer's length, and the magic bytes.
const TAIL_BYTES: u64 = 8;
/// More than any writer leaves undescribed at the end of its data, such as a last Bloom filter.
const MAX_SLACK_BYTES: u64 = 16 << 20;

/// The file's metadata. Its row groups all have rows, and they add up to the file's count.
pub fn read(file: &InputFile) -> Result<ParquetMetaData> {
    let mut tail = [0; TAIL_BYTES as usize];
    let tail_start = file.length().saturating_sub(TAIL_BYTES);
    file.at(tail_start).read_exact(&mut tail)?;
    let footer_bytes = match tail {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]),
        [.., b'P', b'A', b'R', b'E'] => return Err(encrypted()),
        _ => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
    };
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
    let footer_start = tail_start.saturating_sub(footer_bytes.into());
    if footer_start == MAGIC_BYTES && metadata.file_metadata().num_rows() > 0 {
        let message = "this is a Parquet summary, such as `_metadata`, whose rows are in other \
                       files; name their folder, which leaves it out";
        return Err(refused(MalformedInput, message));
    }
    let metadata = normalized(metadata)?;
    check_row_count(&metadata)?;
    check_is_one_file(file, &metadata, footer_start)?;
    Ok(metadata)
}

/// Leaves out empty row groups, and the offset 0 that some writers give for no dictionary.
fn normalized(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    groups.retain(|group| group.num_rows() != 0);
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if chunk.dictionary_page_offset() == Some(0) {
            let builder = chunk.clone().into_builder();
            *chunk = builder.set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}

fn check_row_count(metadata: &ParquetMetaData) -> Result<()> {
    let mut rows = 0_i64;
    for group in metadata.row_groups() {
        if group.num_rows() < 0 {
            return Err(damaged("a row group has a negative number of rows"));
        }
        rows = rows.checked_add(group.num_rows()).ok_or_else(miscounted)?;
    }
    if rows != metadata.file_metadata().num_rows() {
        return Err(miscounted());
    }
    Ok(())
}

/// Refuses files that were joined end to end, where the last one's footer would be taken to
/// describe the first one's data.
///
/// The bytes that the footer leaves undescribed are then about as many as those of the earlier
/// files. So the seam, where one file ends and the last begins, lies about that far in.
fn check_is_one_file(
    file: &InputFile,
    metadata: &ParquetMetaData,
    footer_start: u64,
) -> Result<()> {
    let chunks = metadata.row_groups().iter().flat_map(|it| it.columns());
    let described_end = chunks.map(end_of).max().unwrap_or(MAGIC_BYTES);
    let undescribed = footer_start.saturating_sub(described_end);
    let start = undescribed.saturating_sub(MAX_SLACK_BYTES);
    let bytes = file.get_bytes(start, (undescribed + MAGIC_BYTES - start) as usize)?;
    if memmem::find(&bytes, b"PAR1PAR1").is_some() {
        let message = "this is several Parquet files joined end to end; name each of them, or \
                       their folder";
        return Err(refused(MalformedInput, message));
    }
    Ok(())
}

/// Where the last of a chunk's pages, indexes and filter ends.
fn end_of(chunk: &ColumnChunkMetaData) -> u64 {
    let end = |offset: Option<i64>, length: Option<i32>| {
        let length = length.unwrap_or(0).into();
        u64::try_from(offset?.checked_add(length)?).ok()
    };
    let others = [
        end(chunk.column_index_offset(), chunk.column_index_length()),
        end(chunk.offset_index_offset(), chunk.offset_index_length()),
        end(chunk.bloom_filter_offset(), chunk.bloom_filter_length()),
    ];
    let (start, length) = chunk.byte_range();
    others.into_iter().flatten().fold(start + length, u64::max)
}
