//! Where the lines are written: a plain file, or a stream such as standard output.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    iter,
    os::fd::{AsFd, RawFd},
    path::Path,
    sync::Arc,
};

use super::{LineCount, plain_file};
use crate::{
    cli::{
        batch::{IfExists, Spec, inputs::protect, partial_file::folder_of},
        blocking::Blocking,
        console::STDOUT,
        error::{Error, cannot},
    },
    formats::Stamp,
};

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

pub struct OutputFile {
    file: Blocking<File>,
    name: String,
    pub is_terminal: bool,
    /// Whether the job is done only once the lines are on disk.
    is_durable: bool,
}

impl OutputFile {
    pub fn stdout(spec: &Spec) -> Result<Self, Error> {
        Self::stream(duplicate(io::stdout()), STDOUT.into(), spec)
    }

    /// Opens the output at the place to write next, and counts the lines that it keeps.
    pub fn open(
        path: &Path,
        if_exists: IfExists,
        spec: &Arc<Spec>,
    ) -> Result<(Self, LineCount), Error> {
        let name = path.display().to_string();
        let descriptor = descriptor_named(path);
        let is_special = path.metadata().is_ok_and(|file| !file.is_file());
        if descriptor.is_none() && !is_special {
            let (file, kept) = plain_file::open(path, if_exists, spec)?;
            let output = Self {
                file: Blocking(file),
                name,
                is_terminal: false,
                is_durable: true,
            };
            return Ok((output, kept));
        }

        if if_exists == IfExists::Resume {
            let message = format!("cannot resume {name}: it is not a plain file");
            return Err(Error::Usage(message));
        }
        let file = match descriptor {
            Some(1) => duplicate(io::stdout()),
            Some(2) => duplicate(io::stderr()),
            _ => File::options().append(true).open(path),
        };
        Ok((Self::stream(file, name, spec)?, LineCount::default()))
    }

    /// An output that is written from wherever it stands, and is never emptied.
    fn stream(file: io::Result<File>, name: String, spec: &Spec) -> Result<Self, Error> {
        let file = file.map_err(cannot("write", &name))?;
        protect(&spec.inputs, Stamp::from(&file.metadata()?), &name)?;
        Ok(Self {
            is_terminal: file.is_terminal(),
            is_durable: false,
            file: Blocking(file),
            name,
        })
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file
            .write_all(lines)
            .map_err(cannot("write", &self.name))
    }

    /// Some file systems report a full disk only now.
    pub fn finish(&self) -> io::Result<()> {
        if !self.is_durable {
            return Ok(());
        }
        self.file.0.sync_all().map_err(cannot("write", &self.name))
    }
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// The descriptor of this process that a path such as `/dev/stdout` or `/dev/fd/3` stands for.
fn descriptor_named(path: &Path) -> Option<RawFd> {
    let descriptors = Path::new("/dev/fd").canonicalize().ok()?;
    let links = iter::successors(Some(path.to_owned()), |link| {
        Some(folder_of(link).join(link.read_link().ok()?))
    });
    let entry = links.take(MAX_LINKS).find(|link| {
        let folder = folder_of(link).canonicalize();
        folder.is_ok_and(|folder| folder == descriptors)
    })?;
    entry.file_name()?.to_str()?.parse().ok()
}
