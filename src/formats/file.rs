//! A file that is read at any offset, and that fails once someone else has changed it.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use rawzip::ReaderAt;

use super::{bytes_read::BytesRead, error::Changed};

/// Which file this is, and what tells one state of it from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: (u64, u64),
    pub length: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self {
            inode: (file.dev(), file.ino()),
            length: file.len(),
            modified,
        }
    }
}

impl Stamp {
    pub fn is_same_file(self, other: Self) -> bool {
        self.inode == other.inode
    }

    pub fn check_unchanged(self, now: Self) -> io::Result<()> {
        if self == now {
            Ok(())
        } else {
            Err(io::Error::other(Changed))
        }
    }
}

/// Each clone has a position of its own.
#[derive(Clone)]
pub struct InputFile {
    file: Arc<File>,
    pub stamp: Stamp,
    pub position: u64,
    pub progress: BytesRead,
}

impl InputFile {
    pub fn new(file: File) -> io::Result<Self> {
        let stamp = Stamp::from(&file.metadata()?);
        Ok(Self {
            file: Arc::new(file),
            stamp,
            position: 0,
            progress: BytesRead::default(),
        })
    }

    /// Copies a stream into a temporary file that has no name, and so is never left behind.
    pub fn spool(mut stream: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("no temporary file can be made for it: {error}"),
            )
        })?;
        io::copy(&mut stream, &mut file)?;
        Self::new(file)
    }

    pub fn length(&self) -> u64 {
        self.stamp.length
    }

    pub fn at(&self, position: u64) -> Self {
        Self {
            position,
            ..self.clone()
        }
    }
}

impl ReaderAt for InputFile {
    /// Checks after every read, so that no grid is made of bytes from two states of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        // A damaged file can point to an offset that the system would reject as an argument.
        let count = if offset < 1 << 62 {
            self.file.read_at(buffer, offset)?
        } else {
            0
        };
        self.stamp
            .check_unchanged(Stamp::from(&self.file.metadata()?))?;
        Ok(count)
    }
}

impl Read for InputFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_at(buffer, self.position)
            .inspect(|&count| self.position += count as u64)
    }
}
