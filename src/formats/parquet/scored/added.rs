//! The columns of answers, and their encoding.

use std::{io::Write, path::Path};

use bytes::Bytes;
use parquet::{
    basic::{LogicalType, Repetition, Type as Physical},
    column::writer::{
        ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
    },
    data_type::{ByteArray, ByteArrayType, DataType, Int64Type},
    errors::Result,
    file::{
        properties::WriterPropertiesPtr,
        writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite},
    },
    schema::types::{ColumnDescPtr, Type},
};
use tempfile::{SpooledData, SpooledTempFile};

/// Scores are encoded this many at a time.
const BATCH_ROWS: usize = 1024;
/// Past this size, an encoded column waits for the end of its row group on disk.
const MEMORY_BYTES: usize = 4 << 20;

/// What is added to one row.
pub enum Score {
    Solved {
        min_health: i64,
        moves: Option<String>,
    },
    Failed {
        reason: String,
        message: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddedColumn {
    MinHealth,
    Moves,
    ErrorReason,
    Error,
}

impl AddedColumn {
    pub fn all(with_route: bool) -> &'static [Self] {
        if with_route {
            &[Self::MinHealth, Self::Moves, Self::ErrorReason, Self::Error]
        } else {
            &[Self::MinHealth, Self::ErrorReason, Self::Error]
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::MinHealth => "min_health",
            Self::Moves => "moves",
            Self::ErrorReason => "error_reason",
            Self::Error => "error",
        }
    }

    /// Whether it holds strings, and not 64-bit integers. Either may be null.
    pub fn is_text(self) -> bool {
        self != Self::MinHealth
    }

    pub fn parquet_type(self) -> Result<Type> {
        let builder = if self.is_text() {
            Type::primitive_type_builder(self.name(), Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String))
        } else {
            Type::primitive_type_builder(self.name(), Physical::INT64)
        };
        builder.with_repetition(Repetition::OPTIONAL).build()
    }

    fn write(self, scores: &[Score], writer: &mut ColumnWriter<'_>) -> Result<()> {
        if self.is_text() {
            let texts = scores.iter().map(|score| score.text(self));
            write_nullable::<ByteArrayType>(texts.map(|text| text.map(ByteArray::from)), writer)
        } else {
            write_nullable::<Int64Type>(scores.iter().map(Score::min_health), writer)
        }
    }
}

impl Score {
    fn min_health(&self) -> Option<i64> {
        match self {
            Self::Solved { min_health, .. } => Some(*min_health),
            Self::Failed { .. } => None,
        }
    }

    fn text(&self, column: AddedColumn) -> Option<&str> {
        match (self, column) {
            (Self::Solved { moves, .. }, AddedColumn::Moves) => moves.as_deref(),
            (Self::Failed { reason, .. }, AddedColumn::ErrorReason) => Some(reason),
            (Self::Failed { message, .. }, AddedColumn::Error) => Some(message),
            _ => None,
        }
    }
}

fn write_nullable<T: DataType>(
    values: impl Iterator<Item = Option<T::T>>,
    writer: &mut ColumnWriter<'_>,
) -> Result<()> {
    let mut definition_levels = Vec::new();
    let mut present = Vec::new();
    for value in values {
        definition_levels.push(i16::from(value.is_some()));
        present.extend(value);
    }
    get_typed_column_writer_mut::<T>(writer).write_batch(
        &present,
        Some(&definition_levels),
        None,
    )?;
    Ok(())
}

/// One column of a row group, encoded but not yet in the file.
pub struct EncodedChunk {
    pages: SpooledData,
    description: ColumnCloseResult,
}

/// Encodes the columns side by side, although the file must hold them one after another.
pub fn encode(
    columns: &[AddedColumn],
    descriptors: Vec<ColumnDescPtr>,
    properties: &WriterPropertiesPtr,
    mut scores: impl Iterator<Item = Score>,
    scratch: &Path,
) -> Result<Vec<EncodedChunk>> {
    let mut buffers: Vec<_> = columns
        .iter()
        .map(|_| TrackedWrite::new(SpooledTempFile::new_in(MEMORY_BYTES, scratch)))
        .collect();
    let mut writers = Vec::new();
    for (descriptor, buffer) in descriptors.into_iter().zip(&mut buffers) {
        let pages = Box::new(SerializedPageWriter::new(buffer));
        writers.push(get_column_writer(descriptor, properties.clone(), pages));
    }

    loop {
        let batch: Vec<_> = scores.by_ref().take(BATCH_ROWS).collect();
        for (column, writer) in columns.iter().zip(&mut writers) {
            column.write(&batch, writer)?;
        }
        if batch.len() < BATCH_ROWS {
            break;
        }
    }

    let descriptions = writers.into_iter().map(ColumnWriter::close);
    let descriptions = descriptions.collect::<Result<Vec<_>>>()?;
    let mut chunks = Vec::new();
    for (buffer, description) in buffers.into_iter().zip(descriptions) {
        chunks.push(EncodedChunk {
            pages: buffer.into_inner()?.into_inner(),
            description,
        });
    }
    Ok(chunks)
}

impl EncodedChunk {
    pub fn rows(&self) -> usize {
        self.description.rows_written as usize
    }

    pub fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        match self.pages {
            SpooledData::InMemory(pages) => {
                group.append_column(&Bytes::from(pages.into_inner()), self.description)
            }
            SpooledData::OnDisk(pages) => group.append_column(&pages, self.description),
        }
    }
}
