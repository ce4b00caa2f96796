//! One column of a row group, decoded a record at a time into buffers that are used again.

use parquet::{errors::Result, file::metadata::ColumnChunkMetaData};

use super::{
    error::{damaged, refused},
    pages::Pages,
    schema::Meaning,
    values::{self, Values},
};
use crate::formats::{error::LimitExceeded, file::InputFile, number};

/// The most cells in one grid. A few bytes of levels can stand for billions.
const MAX_CELLS: usize = 1 << 26;

/// The current record: a level for each place in it, and a value for each that is not null.
pub struct Column {
    pub meaning: Meaning,
    /// How many of the optional and repeated fields above each place are there.
    pub definitions: Vec<i16>,
    /// The number of places in each row. An empty or null list has one.
    pub rows: Vec<u32>,
    /// The values in lists, and the index and fault of the first that is no cell.
    pub cells: Vec<i32>,
    pub first_bad: Option<(usize, String)>,
    pub values: Box<dyn Values>,
    pages: Pages,
}

impl Column {
    pub fn open(file: &InputFile, chunk: &ColumnChunkMetaData, meaning: Meaning) -> Result<Self> {
        let (pages, queue) = Pages::open(file, chunk)?;
        let values = values::new(chunk.column_descr(), queue, meaning)?;
        Ok(Self {
            meaning,
            definitions: Vec::new(),
            rows: Vec::new(),
            cells: Vec::new(),
            first_bad: None,
            values,
            pages,
        })
    }

    /// Decodes the next record, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.definitions.clear();
        self.rows.clear();
        self.cells.clear();
        self.first_bad = None;
        if self.pages.kind.max_rep_level() > 0 {
            return self.read_lists();
        }
        let has_record = self.pages.find_place(self.meaning)?;
        if has_record {
            self.read(1)?;
        }
        Ok(has_record)
    }

    /// Decodes one grid, which may go on over several pages.
    fn read_lists(&mut self) -> Result<bool> {
        let mut total = 0;
        while self.pages.find_place(self.meaning)? {
            let most = self.pages.left.min(MAX_CELLS + 1 - total);
            let places = self.pages.repetitions.count_rows(&mut self.rows, most);
            let places = places.ok_or_else(|| damaged("a page has too few levels"))?;
            total += places;
            if total > MAX_CELLS {
                let message = format!("a grid has more cells than the limit of {MAX_CELLS}");
                return Err(refused(LimitExceeded, message));
            }
            self.read(places)?;
            // The rest of the page belongs to later grids.
            if self.pages.left > 0 {
                break;
            }
        }
        Ok(total > 0)
    }

    /// Decodes more places of the page.
    fn read(&mut self, places: usize) -> Result<()> {
        let Self {
            definitions,
            cells,
            values,
            pages,
            ..
        } = self;
        pages.left -= places;
        let start = cells.len();
        if let (Some(indexes), Some(dictionary)) = (&mut pages.indexes, &pages.cells) {
            definitions.resize(definitions.len() + places, pages.kind.max_def_level());
            cells.resize(start + places, 0);
            let found = indexes.look_up(dictionary, &mut cells[start..]);
            return found.ok_or_else(|| damaged("a page does not fit its dictionary"));
        }
        values.read(places, definitions)?;
        if pages.kind.max_rep_level() > 0 && !values.cast_into(cells) {
            cells.truncate(start);
            for text in (0..).map_while(|index| values.text(index)) {
                let cell = number::parse(&text);
                if let (Err(bad), None) = (cell, &self.first_bad) {
                    self.first_bad = Some((cells.len(), bad.error(0, &text).message));
                }
                cells.push(cell.unwrap_or(0));
            }
        }
        Ok(())
    }
}
