//! Parquet: an entry for each row of the table, which messages call a record, as grids have rows.
//!
//! Only the columns of the grid and the id are read, a page at a time.

mod column;
mod grid;
mod hybrid;
mod pages;
mod schema;
mod values;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};
use std::{cell::Cell, io, io::Read, iter};

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde_json::value::{RawValue, to_raw_value};

use super::entry::{Entries, Entry, json_string};
use super::error::{MalformedInput, ReadError, Reason, corrupt};
use super::{Context, builder::Builder, file::InputFile};
use column::Column;
use schema::{Leaf, Schema};

/// A section has row groups of at least this many bytes, to be worth a thread.
pub(super) const SECTION_BYTES: u64 = 512 << 10;
const MISCOUNTED: &str = "a column does not have the number of rows that the footer gives";

struct Table {
    file: InputFile,
    metadata: ParquetMetaData,
    schema: Schema,
}

/// The records, in sections that can be read on different threads.
pub(super) fn read(file: InputFile, context: &Context) -> io::Result<Vec<Entries>> {
    let metadata = guarded(|| footer(&file))?;
    let schema = Schema::new(metadata.file_metadata(), &context.options.columns)?;
    let table = Arc::new(Table {
        file,
        metadata,
        schema,
    });
    let (mut sections, mut section, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0_i64, 0_u64);
    for (at, group) in table.metadata.row_groups().iter().enumerate() {
        if group.num_rows() != 0 {
            // A first section of one row would be taken for a file with a lone grid.
            if bytes >= SECTION_BYTES && rows > 1 {
                sections.push(section);
                (section, bytes) = (Vec::new(), 0);
            }
            section.push(table.clone().records(at, rows));
            rows = rows.saturating_add(group.num_rows());
            let size = group.column(table.schema.grid.index).compressed_size();
            bytes = bytes.saturating_add(size as u64);
        }
    }
    if rows != table.metadata.file_metadata().num_rows() {
        section.push(Box::new(iter::once(guarded(|| Err(damaged(MISCOUNTED))))));
    }
    sections.push(section);
    Ok(sections
        .into_iter()
        .map(|it| Box::new(it.into_iter().flatten()) as Entries)
        .collect())
}

impl Table {
    /// The records of one row group, which has so many others `before` it.
    fn records(self: Arc<Self>, group: usize, before: i64) -> Entries {
        let (mut columns, mut builder, mut done) = (Vec::new(), Builder::default(), 0);
        let mut next = move || {
            let Self {
                file,
                metadata,
                schema,
            } = &*self;
            let (group, index) = (metadata.row_group(group), before + done);
            if done == 0 {
                let open = |leaf: &Leaf| Column::open(file, group.column(leaf.index), leaf.meaning);
                columns = iter::once(&schema.grid)
                    .chain(&schema.id)
                    .map(open)
                    .collect::<Result<_>>()?;
            }
            for column in &mut columns {
                if column.advance()? != (done < group.num_rows()) {
                    return Err(damaged(MISCOUNTED));
                }
            }
            if done >= group.num_rows() {
                return Ok(None);
            } else if done % 256 == 0 {
                let share = index as f64 / metadata.file_metadata().num_rows() as f64;
                file.progress
                    .set((file.length() as f64 * share.min(1.0)) as u64);
            }
            done += 1;
            let counted = |[start, step]: [i128; 2]| to_raw_value(&(start + step * index as i128));
            let id = columns
                .get(1)
                .map(id)
                .or_else(|| counted(schema.id_range?).ok());
            let grid = match schema.lists {
                Some(lists) => grid::from_lists(&columns[0], lists),
                None => grid::from_text(&columns[0], &mut builder),
            };
            let grid = grid.map_err(|error| error.within(format_args!("record {}", index + 1)));
            Ok(Some(Entry::new(id, 0, grid)))
        };
        Box::new(iter::from_fn(move || guarded(&mut next).transpose()))
    }
}

fn footer(file: &InputFile) -> Result<ParquetMetaData> {
    let mut last = [0; 8];
    file.at(file.length().saturating_sub(8))
        .read_exact(&mut last)?;
    let footer_bytes = match last {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]),
        [.., b'P', b'A', b'R', b'E'] => return Err(encrypted()),
        _ => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
    };
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
    if u64::from(footer_bytes) + 12 == file.length() && metadata.file_metadata().num_rows() > 0 {
        let message = "this is a Parquet summary, such as `_metadata`, whose rows are in other \
                       files; name their folder, which leaves it out";
        return Err(refused(MalformedInput, message));
    }
    Ok(metadata)
}

fn encrypted() -> ParquetError {
    refused(
        MalformedInput,
        "this Parquet file is encrypted; write a copy that is not",
    )
}

fn damaged(how: &str) -> ParquetError {
    ParquetError::General(how.into())
}

/// The error for a file that may well be sound.
fn refused(reason: Reason, message: impl Into<String>) -> ParquetError {
    io::Error::from(ReadError::binary(reason, message)).into()
}

fn id(column: &Column) -> Box<RawValue> {
    let null = || RawValue::NULL.to_owned();
    column
        .values
        .text(0)
        .map_or_else(null, |bytes| match str::from_utf8(&bytes) {
            // NaN is not JSON, and stands for a missing id.
            Ok(text) if column.meaning.is_number() => {
                RawValue::from_string(text.into()).unwrap_or_else(|_| null())
            }
            Ok(text) => json_string(text),
            Err(_) => json_string(values::hex(&bytes, &[])),
        })
}

/// Blames the file for the library's errors. It also panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> io::Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(false);

    let error = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(ParquetError::External(error))) => error
            .downcast()
            .map_or_else(io::Error::other, |error| *error),
        Ok(Err(ParquetError::General(message))) => io::Error::other(message),
        Ok(Err(error)) => io::Error::other(error.to_string()),
        Err(_) => io::Error::other("its data does not fit its description"),
    };
    Err(corrupt("the Parquet file", error))
}
