//! The records of one row group, as entries.

use std::sync::Arc;

use parquet::errors::Result;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    ParquetFile, Purpose,
    column::Column,
    error::miscounted,
    grid,
    schema::{Ids, Leaf},
    values,
};
use crate::formats::{
    builder::Builder,
    entry::{Entry, Id, json_string},
};

/// Progress is reported once in this many records.
const PROGRESS_EVERY: i64 = 256;

pub struct Records {
    source: Arc<ParquetFile>,
    group: usize,
    /// The records of the file that come before this row group.
    before: i64,
    /// The records of this row group that have been read.
    done: i64,
    /// The column of grids, then that of ids if there is one. They are opened for the first record.
    columns: Vec<Column>,
    builder: Builder,
}

impl Records {
    pub fn new(source: Arc<ParquetFile>, group: usize, before: i64) -> Self {
        Self {
            source,
            group,
            before,
            done: 0,
            columns: Vec::new(),
            builder: Builder::default(),
        }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        let rows = self.source.metadata.row_group(self.group).num_rows();
        if self.done == rows {
            return Ok(None);
        }
        if self.done == 0 {
            self.open_columns()?;
        }
        if self.done % PROGRESS_EVERY == 0 {
            self.report_progress();
        }
        self.advance(true)?;
        let entry = self.entry();
        self.done += 1;
        // This comes before the last entry is given, so that no error follows all of a file's rows.
        if self.done == rows {
            self.advance(false)?;
        }
        Ok(Some(entry))
    }

    fn open_columns(&mut self) -> Result<()> {
        let source = &self.source;
        let group = source.metadata.row_group(self.group);
        let open = |leaf: Leaf| Column::open(&source.file, group.column(leaf.index), leaf.meaning);
        self.columns.push(open(source.schema.grid)?);
        if let Some(Ids::Column(leaf)) = source.schema.ids {
            self.columns.push(open(leaf)?);
        }
        Ok(())
    }

    fn advance(&mut self, expects_record: bool) -> Result<()> {
        for column in &mut self.columns {
            if column.advance()? != expects_record {
                return Err(miscounted());
            }
        }
        Ok(())
    }

    /// The index of the current record in the file.
    fn index(&self) -> i64 {
        self.before + self.done
    }

    fn report_progress(&self) {
        let file = &self.source.file;
        let share = self.index() as f64 / self.source.rows() as f64;
        file.progress.set((file.length() as f64 * share) as u64);
    }

    fn entry(&mut self) -> Entry {
        let grid = match self.source.schema.lists {
            Some(lists) => grid::from_lists(&self.columns[0], lists, self.source.purpose),
            None => grid::from_text(&self.columns[0], &mut self.builder),
        };
        let grid = grid.map_err(|error| match self.source.purpose {
            Purpose::Listing => error.within(format_args!("record {}", self.index() + 1)),
            Purpose::Scoring => error,
        });
        Entry::new(self.id(), 0, grid)
    }

    fn id(&self) -> Id {
        match self.source.schema.ids? {
            Ids::Column(_) => Some(id_in(&self.columns[1])),
            Ids::Range { start, step } => {
                to_raw_value(&(start + step * i128::from(self.index()))).ok()
            }
        }
    }
}

fn id_in(column: &Column) -> Box<RawValue> {
    let null = || RawValue::NULL.to_owned();
    let Some(bytes) = column.values.text(0) else {
        return null();
    };
    match str::from_utf8(&bytes) {
        // NaN is not JSON, and stands for a missing id.
        Ok(text) if column.meaning.is_number() => {
            RawValue::from_string(text.into()).unwrap_or_else(|_| null())
        }
        Ok(text) => json_string(text),
        Err(_) => json_string(values::hex(&bytes, &[])),
    }
}
