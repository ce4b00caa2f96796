//! Where grids come from, and the bridge from the readers to the client.

use std::{
    ffi::OsString,
    fmt,
    fs::{self, File},
    io::{self, Cursor, Seek},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use super::{
    blocking::Blocking,
    error::{Error, cannot},
};
use crate::{
    client::{CallError, Rejection, Source},
    formats::{self, Cells, Columns, Format, ReadError, Reader, Stamp},
};

#[derive(clap::Args)]
#[group(id = "reading")]
#[command(next_help_heading = "Input")]
pub struct Args {
    /// The input's format, if it is not to be recognised from the content
    #[arg(long)]
    format: Option<Format>,
    /// Rows of text start with a header or size line
    #[arg(long, conflicts_with = "no_header_row")]
    header_row: bool,
    /// Rows of text start with cells at once
    #[arg(long)]
    no_header_row: bool,
    /// Each row of text starts with a label or a row number
    #[arg(long, conflicts_with = "no_index_column")]
    index_column: bool,
    /// Each row of text starts with a cell
    #[arg(long)]
    no_index_column: bool,
    /// The column, JSON key or .npz array that holds the grids, in place of grid or dungeon
    #[arg(long, value_name = "NAME")]
    grid_column: Option<String>,
    /// The column or JSON key that holds the ids, in place of id
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
}

impl Args {
    pub fn options(&self) -> formats::Options {
        formats::Options {
            format: self.format,
            header_row: choice(self.header_row, self.no_header_row),
            index_column: choice(self.index_column, self.no_index_column),
            columns: Columns {
                grid: self.grid_column.clone(),
                id: self.id_column.clone(),
                outer_id: None,
            },
            ..Default::default()
        }
    }
}

/// What a flag and its `--no-` twin say, if either was given.
fn choice(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

#[derive(Clone)]
pub enum Input {
    Stdin,
    File(PathBuf),
    /// The grid itself, as an argument.
    Text(String),
}

impl From<OsString> for Input {
    fn from(argument: OsString) -> Self {
        if argument == "-" {
            Self::Stdin
        } else {
            Self::File(argument.into())
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => out.write_str("<stdin>"),
            Self::File(path) => path.display().fmt(out),
            Self::Text(_) => out.write_str("<argument>"),
        }
    }
}

impl Input {
    pub fn open(&self, options: formats::Options) -> io::Result<Reader> {
        let is_unread = |mut file: &File| file.stream_position().is_ok_and(|at| at == 0);
        let reader = match self {
            Self::Stdin => match file_behind_stdin().filter(is_unread) {
                Some(file) => Reader::from_file(file, options),
                None => Ok(Reader::new(Blocking(io::stdin()), options)),
            },
            Self::File(path) => {
                let options = formats::Options {
                    path: Some(path.clone()),
                    ..options
                };
                File::open(path).and_then(|file| Reader::from_file(file, options))
            }
            Self::Text(text) => Ok(Reader::new(Cursor::new(text.clone()), options)),
        };
        reader.map_err(cannot("read", self))
    }

    /// The regular file behind it, if any. Fails if it is plain already that it cannot be read.
    pub fn stamp(&self) -> io::Result<Option<Stamp>> {
        match self {
            Self::Stdin => Ok(stamp_of_stdin()),
            Self::File(path) => stamp_of_path(path).map_err(cannot("read", self)),
            Self::Text(_) => Ok(None),
        }
    }

    /// Refuses to write to this input, by whatever name.
    pub fn protect_from(&self, output: Stamp, name: impl fmt::Display) -> Result<(), Error> {
        if self
            .stamp()?
            .is_some_and(|input| input.is_same_file(output))
        {
            return Err(Error::Usage(format!(
                "{name} is the input {self}; write to another file"
            )));
        }
        Ok(())
    }

    /// A grid that it holds, for the client to send.
    pub fn source(&self, cells: Cells) -> Source {
        match cells {
            Cells::Memory(grid) => Source::Memory(grid.into()),
            Cells::File { rows, cols, band } => {
                let name = self.to_string();
                let read = move |rows| match band(rows).map_err(cannot("read", &name))? {
                    Ok(grid) => Ok(grid.into()),
                    Err(error) => Err(CallError::Grid(rejection(error))),
                };
                Source::File {
                    rows,
                    cols,
                    read: Box::new(read),
                }
            }
        }
    }
}

/// The regular file that standard input was redirected from, if any.
fn file_behind_stdin() -> Option<File> {
    let file = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}

fn stamp_of_stdin() -> Option<Stamp> {
    let metadata = file_behind_stdin()?.metadata().ok()?;
    Some(Stamp::from(&metadata))
}

fn stamp_of_path(path: &Path) -> io::Result<Option<Stamp>> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // Opening a named pipe just to look would cut its writer off.
    if !metadata.is_file() {
        return Ok(None);
    }
    // Only opening it shows whether it may be read.
    File::open(path)?;
    Ok(Some(Stamp::from(&metadata)))
}

pub fn rejection(error: ReadError) -> Rejection {
    Rejection {
        reason: error.reason.to_string(),
        message: error.message,
    }
}
