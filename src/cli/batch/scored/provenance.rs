//! The note in a scored file's footer, which tells `--resume` what the file was made from.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    cli::{
        batch::resume::{VERSION, hash},
        error::cannot,
    },
    formats::{
        ReadError,
        parquet::scored::{MAGIC, UnscoredTable, note_in},
    },
};

#[derive(Serialize, Deserialize)]
pub struct Note {
    #[serde(flatten)]
    pub origin: Origin,
    /// Its place in the output folder, if it is part of one. Only that folder's job may delete it.
    pub path: Option<String>,
    /// The rows that have an error, which a resumed job must still report.
    pub errors: u64,
}

/// All that decides a scored file: the flags that shape it, and the content of its input.
#[derive(Serialize, Deserialize, PartialEq)]
pub struct Origin {
    version: u64,
    route: bool,
    grid_column: Option<String>,
    bytes: u64,
    xxh3_128: String,
}

impl Origin {
    pub fn new(
        table: &UnscoredTable,
        route: bool,
        grid_column: Option<String>,
    ) -> io::Result<Self> {
        Ok(Self {
            version: VERSION,
            route,
            grid_column,
            bytes: table.stamp().length,
            xxh3_128: hash(table.content())?,
        })
    }
}

/// What lies at a path of the output.
pub enum Existing {
    Nothing,
    Scored(Note),
    /// A scored file whose note a later release wrote in a form unknown here.
    UnknownNote,
    /// Parquet from another writer, or a file of another kind.
    Foreign,
    /// What may be left of a scored file.
    Damaged,
}

impl Existing {
    pub fn at(path: &Path) -> io::Result<Self> {
        let is_fault = |error: &io::Error| error.get_ref().is_some_and(|it| it.is::<ReadError>());
        match File::open(path).and_then(note_in) {
            Ok(Some(note)) => match serde_json::from_str(&note) {
                Ok(note) => Ok(Self::Scored(note)),
                Err(_) => Ok(Self::UnknownNote),
            },
            Ok(None) => Ok(Self::Foreign),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::Nothing),
            Err(error) if is_fault(&error) => Self::without_footer(path),
            Err(error) => Err(cannot("read", path.display())(error)),
        }
    }

    fn without_footer(path: &Path) -> io::Result<Self> {
        let mut start = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start))
            .map_err(cannot("read", path.display()))?;
        if MAGIC.starts_with(&start) {
            Ok(Self::Damaged)
        } else {
            Ok(Self::Foreign)
        }
    }
}
