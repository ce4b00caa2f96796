//! A Parquet file written again, with columns of answers after its own.
//!
//! Its own columns are copied as they are stored, so only the new ones are encoded.

mod added;
mod column_orders;
mod copied;
mod descriptions;

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parquet::{
    basic::Compression,
    errors::Result,
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::types::{Type, TypePtr},
};

use self::added::AddedColumn;
pub use self::added::Score;
pub use super::footer::MAGIC;
use super::{
    ParquetFile, Purpose,
    error::{guarded, unwrapped},
    footer,
};
use crate::formats::{
    Columns, ReadError, Stamp,
    entry::{Entries, until_error},
    file::InputFile,
};

/// The key in a scored file's metadata under which its writer leaves a note.
const NOTE_KEY: &str = "dungeon.resume";
const WRITE_BUFFER_BYTES: usize = 256 << 10;
/// A row group this large takes long enough to solve that the disk can store it meanwhile.
const LARGE_GROUP_BYTES: i64 = 4 << 20;

/// Whether a file starts as Parquet does. An encrypted one ends its mark with another letter.
pub fn starts_as_parquet(file: &File) -> io::Result<bool> {
    has_mark(&InputFile::new(file.try_clone()?)?)
}

fn has_mark(file: &InputFile) -> io::Result<bool> {
    let mut start = Vec::new();
    file.at(0).take(4).read_to_end(&mut start)?;
    Ok(start == MAGIC || start == b"PARE")
}

/// The note that [`ScoredWriter::finish`] left in a file. Another writer's file has none.
pub fn note_in(file: File) -> io::Result<Option<String>> {
    let file = InputFile::new(file)?;
    let metadata = guarded(|| footer::read(&file))?;
    let pairs = metadata.file_metadata().key_value_metadata();
    let note = pairs.into_iter().flatten().find(|it| it.key == NOTE_KEY);
    Ok(note.and_then(|note| note.value.clone()))
}

/// A Parquet file that is to be scored.
pub struct UnscoredTable {
    source: Arc<ParquetFile>,
    added: &'static [AddedColumn],
}

impl UnscoredTable {
    /// If the fault is the file's, the error holds a [`ReadError`].
    pub fn open(file: File, columns: &Columns, with_route: bool) -> io::Result<Self> {
        let file = InputFile::new(file)?;
        if file.length() == 0 {
            return Err(ReadError::malformed("the Parquet file is empty").into());
        } else if !has_mark(&file)? {
            return Err(ReadError::malformed("this is not a Parquet file").into());
        }
        Ok(Self {
            source: ParquetFile::open(file, columns, Purpose::Scoring)?,
            added: AddedColumn::all(with_route),
        })
    }

    /// A column that has the name of one that would be added. SQL would ignore their case.
    pub fn clashing_column(&self) -> Option<&str> {
        let fields = self.source.metadata.file_metadata().schema().get_fields();
        let mut names = fields.iter().map(|field| field.name());
        names.find(|name| {
            let is_same = |added: &AddedColumn| added.name().eq_ignore_ascii_case(name);
            self.added.iter().any(is_same)
        })
    }

    /// Finds now the faults of the file that would keep it from being written again.
    pub fn check(&self) -> io::Result<()> {
        guarded(|| {
            copied::check(&self.source)?;
            self.file_writer(io::sink())?.close().map(drop)
        })
    }

    pub fn rows(&self) -> u64 {
        self.source.rows() as u64
    }

    pub fn stamp(&self) -> Stamp {
        self.source.file.stamp
    }

    /// All the bytes of the file.
    pub fn content(&self) -> impl Read + use<> {
        self.source.file.at(0)
    }

    pub fn bytes_read(&self) -> u64 {
        self.source.file.progress.get()
    }

    /// An entry for each row, unless damage takes the place of some row and all that follow.
    pub fn sections(&self) -> Vec<Entries> {
        let sections = self.source.sections().into_iter();
        sections.map(|section| until_error(Ok(section))).collect()
    }

    /// The new columns of a large row group wait in temporary files in the `scratch` folder.
    pub fn writer<'a>(&'a self, output: &'a File, scratch: &Path) -> io::Result<ScoredWriter<'a>> {
        let buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, output);
        Ok(ScoredWriter {
            table: self,
            output,
            file: self.file_writer(buffered).map_err(unwrapped)?,
            scratch: scratch.to_owned(),
        })
    }

    fn file_writer<W: Write + Send>(&self, output: W) -> Result<SerializedFileWriter<W>> {
        let original = self.source.metadata.file_metadata();
        let mut pairs = original.key_value_metadata().cloned().unwrap_or_default();
        pairs.retain(|pair| pair.key != NOTE_KEY);
        let mut properties = WriterProperties::builder()
            .set_key_value_metadata(Some(descriptions::extended(pairs, self.added)?))
            .set_compression(Compression::SNAPPY)
            // With a dictionary, a column's pages would all wait in memory for it.
            .set_dictionary_enabled(false)
            // The copied columns come without indexes of their pages.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // Readers allow for the quirks of whichever library wrote the pages.
        if let Some(library) = original.created_by() {
            properties = properties.set_created_by(library.into());
        }
        SerializedFileWriter::new(output, self.scored_schema()?, Arc::new(properties.build()))
    }

    fn scored_schema(&self) -> Result<TypePtr> {
        let original = self.source.metadata.file_metadata().schema();
        let mut fields = original.get_fields().to_vec();
        for column in self.added {
            fields.push(Arc::new(column.parquet_type()?));
        }
        let schema = Type::group_type_builder(original.name()).with_fields(fields);
        schema.build().map(Arc::new)
    }
}

pub struct ScoredWriter<'a> {
    table: &'a UnscoredTable,
    output: &'a File,
    file: SerializedFileWriter<BufWriter<&'a File>>,
    scratch: PathBuf,
}

impl ScoredWriter<'_> {
    /// Takes one score for each row and no more, and says whether there were enough.
    pub fn write_rows(&mut self, mut scores: impl Iterator<Item = Score>) -> io::Result<bool> {
        for group in 0..self.table.source.metadata.num_row_groups() {
            if !self.write_group(group, &mut scores).map_err(unwrapped)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn write_group(&mut self, index: usize, scores: impl Iterator<Item = Score>) -> Result<bool> {
        let source = &self.table.source;
        let original = source.metadata.row_group(index);
        let descriptors = self.file.schema_descr().columns()[original.num_columns()..].to_vec();
        let properties = self.file.properties().clone();
        let mut group = self.file.next_row_group()?;

        // The copying comes first, while the scores are still being worked out.
        copied::append(source, original, &mut group)?;
        if original.compressed_size() >= LARGE_GROUP_BYTES {
            self.output.sync_data()?;
        }
        let rows = original.num_rows() as usize;
        let chunks = added::encode(
            self.table.added,
            descriptors,
            &properties,
            scores.take(rows),
            &self.scratch,
        )?;
        if chunks.iter().any(|chunk| chunk.rows() < rows) {
            return Ok(false);
        }
        for chunk in chunks {
            chunk.append_to(&mut group)?;
        }
        group.close()?;
        Ok(true)
    }

    /// Writes the footer, with a note that [`note_in`] will find.
    pub fn finish(mut self, note: String) -> io::Result<()> {
        self.file
            .append_key_value_metadata(KeyValue::new(NOTE_KEY.into(), note));
        let columns = self.file.schema_descr().num_columns();
        let mut output = self.file.into_inner().map_err(unwrapped)?;
        output.flush()?;
        column_orders::declare_type_order(output.get_ref(), columns)
    }
}
