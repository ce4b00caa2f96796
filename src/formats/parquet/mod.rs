//! Parquet: an entry for each row of the table, which messages call a record, as grids have rows.
//!
//! Only the columns of the grid and the id are read, a page at a time. [`scored`] writes the table
//! again with its answers.

mod column;
mod error;
mod footer;
mod grid;
mod hybrid;
mod inflate;
mod pages;
mod records;
mod schema;
pub mod scored;
mod values;

use std::{io, iter, mem, sync::Arc};

use parquet::file::metadata::ParquetMetaData;

use self::{error::guarded, records::Records, schema::Schema};
use super::{Columns, Context, entry::Entries, file::InputFile};

/// A section has row groups of at least this many bytes, to be worth a thread.
pub(super) const SECTION_BYTES: u64 = 512 << 10;

/// The records, in sections that can be read on different threads.
pub(super) fn read(file: InputFile, context: &Context) -> io::Result<Vec<Entries>> {
    let file = ParquetFile::open(file, &context.options.columns, Purpose::Listing)?;
    Ok(file.sections())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// The entries will stand alone, so they need ids, and errors need the record's number.
    Listing,
    /// The entries will go back beside their rows.
    Scoring,
}

struct ParquetFile {
    file: InputFile,
    metadata: ParquetMetaData,
    schema: Schema,
    purpose: Purpose,
}

impl ParquetFile {
    fn open(file: InputFile, columns: &Columns, purpose: Purpose) -> io::Result<Arc<Self>> {
        let metadata = guarded(|| footer::read(&file))?;
        let schema = Schema::new(metadata.file_metadata(), columns, purpose)?;
        Ok(Arc::new(Self {
            file,
            metadata,
            schema,
            purpose,
        }))
    }

    fn rows(&self) -> i64 {
        self.metadata.file_metadata().num_rows()
    }

    fn sections(self: &Arc<Self>) -> Vec<Entries> {
        let mut sections = Vec::new();
        let mut section = Vec::new();
        let mut section_bytes = 0_u64;
        let mut rows = 0;
        for (index, group) in self.metadata.row_groups().iter().enumerate() {
            // A first section of one row would be taken for a file with a lone grid.
            if section_bytes >= SECTION_BYTES && rows > 1 {
                sections.push(entries(mem::take(&mut section)));
                section_bytes = 0;
            }
            section.push(Records::new(self.clone(), index, rows));
            rows += group.num_rows();
            let bytes = group.column(self.schema.grid.index).compressed_size();
            section_bytes = section_bytes.saturating_add(bytes as u64);
        }
        sections.push(entries(section));
        sections
    }
}

fn entries(row_groups: Vec<Records>) -> Entries {
    Box::new(row_groups.into_iter().flat_map(|mut records| {
        iter::from_fn(move || guarded(|| records.next_entry()).transpose())
    }))
}
