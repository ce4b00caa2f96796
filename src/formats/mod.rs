//! Bytes to grids. `docs/reference/input.md` says what is read and what is refused.
//!
//! [`Reader`] chooses the format once (`detect`, then `text`) and hands the bytes to its reader.
//! Each reader has a short grammar, and refuses whatever is outside it.
//!
//! | Module | Reads | Holds in memory |
//! |---|---|---|
//! | `json`, `records` | JSON; CSV with a column of grids | One grid |
//! | `npy`, `npz`, `parquet` | Those files | One block or page |
//! | `compressed` | gzip and zstd, around any other format | The decoder's window |
//! | `pasted` | Code and tables of text | The whole text |

mod buffer;
mod builder;
mod bytes_read;
mod columns;
mod compressed;
mod csv;
mod detect;
mod entry;
mod error;
mod file;
mod integers;
mod json;
mod npy;
mod npz;
mod number;
pub(crate) mod parquet;
mod pasted;
mod records;
mod remarks;
mod text;
mod unsupported;

use std::io::{self, BufReader, Read};
use std::iter::{self, Peekable};
use std::{fs::File, mem, path::PathBuf};

pub use columns::Columns;
pub use entry::{Cells, Entry, Id};
pub use error::{ReadError, placed};
pub use file::Stamp;

use self::entry::{Entries, json_string, until_error};
use self::{buffer::Buffer, bytes_read::BytesRead, detect::Kind, file::InputFile, npy::Origin};

/// The most that is held at once: a JSON line or item, a whole text, a `.npy` grid from a pipe.
pub const MAX_BYTES: usize = 256 << 20;

type Stream = Box<dyn Read + Send>;

/// What is known of an input beforehand.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The format, if it is not to be recognised from the content.
    pub format: Option<Format>,
    /// Whether rows of text start with a header or size line.
    pub header_row: Option<bool>,
    /// Whether each row of text starts with a label or a row number.
    pub index_column: Option<bool>,
    pub columns: Columns,
    /// Whether it should be one grid. Prose may then stand around a literal, where in a batch it
    /// could hide a level that has no grid.
    pub one_grid: bool,
    /// The id to use if it holds just one grid, and that grid has no id.
    pub lone_id: Option<String>,
    /// Where it is stored. A name such as `a.parquet` says what kind of file it must be.
    pub path: Option<PathBuf>,
}

/// A way of writing grids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON or JSON Lines
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// A NumPy .npy or .npz file
    #[value(alias = "npz")]
    Npy,
    /// A Parquet file with a column of grids
    Parquet,
    /// Rows in brackets, amid any prose
    Literal,
    /// CSV and the like, with one row of a grid or one whole grid on each line
    #[value(aliases = ["csv", "tsv", "txt"])]
    Text,
}

/// The grids of one input, in order. An `io::Error` is a failure to read, and is the last item.
pub struct Reader {
    /// Nothing is read until the first entry is asked for.
    unread: Option<Stream>,
    entries: Peekable<Entries>,
    /// The file behind the stream, if it can seek.
    file: Option<InputFile>,
    context: Context,
    progress: BytesRead,
}

/// What the reader of each format is told.
#[derive(Clone)]
struct Context {
    options: Options,
}

impl Reader {
    /// Reads an open file from its start, or a pipe.
    pub fn from_file(file: File, options: Options) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        } else if !metadata.is_file() {
            return Ok(Self::new(file, options));
        }
        let mut file = InputFile::new(file)?;
        let reader = Self::new(file.clone(), options);
        file.progress = reader.progress.clone();
        Ok(Self {
            file: Some(file),
            ..reader
        })
    }

    /// Reads a stream, such as standard input or the text of an argument.
    pub fn new(input: impl Read + Send + 'static, options: Options) -> Self {
        let progress = BytesRead::default();
        let entries: Entries = Box::new(iter::empty());
        Self {
            unread: Some(Box::new(progress.counting(input))),
            entries: entries.peekable(),
            file: None,
            context: Context { options },
            progress,
        }
    }

    /// Cuts a large Parquet file into sections, which can be read on different threads.
    pub fn split(mut self) -> Vec<Self> {
        let file = self.file.clone().filter(|file| {
            file.length() > parquet::SECTION_BYTES
                && matches!(self.context.options.format, None | Some(Format::Parquet))
                && matches!(
                    detect::sniff(Box::new(file.clone())),
                    Ok((Kind::Parquet, _))
                )
                && self.context.check_name(Kind::Parquet).is_ok()
        });
        let Some(Ok(sections)) = file.map(|file| parquet::read(file, &self.context)) else {
            return vec![self];
        };
        let mut later = self.context.clone();
        later.options.lone_id = None;
        let reader = |section| Self {
            unread: None,
            entries: until_error(Ok(section)).peekable(),
            file: self.file.clone(),
            progress: self.progress.clone(),
            context: mem::replace(&mut self.context, later.clone()),
        };
        sections.into_iter().map(reader).collect()
    }

    /// How far into the input the reading has come.
    pub fn bytes_read(&self) -> u64 {
        self.progress.get()
    }

    /// The state of the file when it was opened. A pipe has none.
    pub fn stamp(&self) -> Option<Stamp> {
        self.file.as_ref().map(|file| file.stamp)
    }
}

impl Iterator for Reader {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(stream) = self.unread.take() {
            self.entries = until_error(self.context.start(stream, self.file.clone())).peekable();
        }
        Some(self.entries.next()?.map(|entry| {
            let Options {
                columns, lone_id, ..
            } = &mut self.context.options;
            let lone_id = lone_id.take().filter(|_| self.entries.peek().is_none());
            let other_id = || columns.outer_id.clone().or(lone_id.map(json_string));
            // Readers give a null id as `null`, so that nothing is put in its place.
            Entry {
                id: entry.id.or_else(other_id).filter(|id| id.get() != "null"),
                ..entry
            }
        }))
    }
}

impl Context {
    fn start(&self, stream: Stream, file: Option<InputFile>) -> io::Result<Entries> {
        let read = |inflated| self.read(detect::sniff(inflated)?, None);
        let (kind, stream) = detect::sniff(stream)?;
        self.check_name(kind)?;
        match (kind, stream) {
            (Kind::Gzip, it) => compressed::limited("the gzip data", compressed::gzip(it), read),
            (Kind::Zstd, it) => compressed::limited("the zstd data", compressed::zstd(it)?, read),
            sniffed => self.read(sniffed, file),
        }
    }

    fn check_name(&self, kind: Kind) -> Result<(), ReadError> {
        match &self.options.path {
            Some(path) => detect::check_name(path, kind),
            None => Ok(()),
        }
    }

    fn read(&self, (kind, stream): (Kind, Stream), file: Option<InputFile>) -> io::Result<Entries> {
        let refused = |message| Err(ReadError::malformed(message).into());
        // Parquet and zip keep their index at the end, so a stream must be stored first.
        let stored = |stream| file.clone().map_or_else(|| InputFile::spool(stream), Ok);
        match (kind, self.options.format) {
            (Kind::Gzip | Kind::Zstd, _) => refused("this is compressed twice; unpack it once"),
            (Kind::Parquet, None | Some(Format::Parquet)) => Ok(Box::new(
                parquet::read(stored(stream)?, self)?.into_iter().flatten(),
            )),
            (Kind::Zip, None | Some(Format::Npy)) => npz::read(stored(stream)?, self),
            (Kind::Npy, None) | (_, Some(Format::Npy)) => Ok(match file {
                Some(file) => npy::read(Origin::File(file.clone().take(file.length())), None),
                None => npy::read(Origin::Pipe(Box::new(BufReader::new(stream))), None),
            }),
            (_, Some(Format::Parquet)) => refused("this is not a Parquet file"),
            (Kind::Npy, _) => refused("this is a .npy file; leave out --format"),
            (Kind::Zip | Kind::Parquet, _) => refused("this is a binary file; leave out --format"),
            (Kind::Text, _) => text::read(Buffer::new(stream), &self.options),
        }
    }
}
