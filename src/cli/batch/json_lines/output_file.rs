//! Where the lines are written, and what becomes of whatever was there.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    iter,
    os::fd::{AsFd, RawFd},
    path::Path,
    sync::Arc,
};

use super::{
    LineCount, kept_lines,
    resume_file::{ResumeFile, resume_path},
};
use crate::{
    cli::{
        batch::{
            IfExists, Spec,
            destination::already_exists,
            inputs::{protect, protect_path},
            partial_file::{PartialFile, folder_of, remove_if_present, try_lock},
            resume::VERSION,
        },
        blocking::Blocking,
        error::{Error, STDOUT, cannot},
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
            let (file, kept) = open_plain_file(path, if_exists, spec)?;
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

fn open_plain_file(
    path: &Path,
    if_exists: IfExists,
    spec: &Arc<Spec>,
) -> Result<(File, LineCount), Error> {
    protect_path(&spec.inputs, path)?;
    protect_path(&spec.inputs, &resume_path(path))?;
    let record = ResumeFile::of(spec)?;
    if if_exists == IfExists::Resume && record.is_none() {
        let message = "--resume needs every input named as a file, to check that it is the same";
        return Err(Error::Usage(message.into()));
    }
    let file = open_locked(path, if_exists)?;
    let resumes = if_exists == IfExists::Resume && file.metadata()?.len() > 0;
    let kept = match &record {
        Some(record) if resumes => resume(&file, path, record, spec)?,
        _ => {
            begin(&file, path, record.as_ref())?;
            LineCount::default()
        }
    };
    Ok((file, kept))
}

fn open_locked(path: &Path, if_exists: IfExists) -> Result<File, Error> {
    let name = path.display();
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .create_new(if_exists == IfExists::Refuse)
        .open(path)
        .map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => already_exists(path),
            _ => cannot("write", &name)(error).into(),
        })?;
    if !try_lock(&file) {
        return Err(Error::Usage(format!("another batch is writing {name}")));
    }
    Ok(file)
}

/// Empties the output, and stores the `record` of the job if it can be resumed.
///
/// The record changes only while the output is empty, and an empty output is simply begun again.
/// So wherever a kill lands, no line lies beside the wrong record.
fn begin(file: &File, path: &Path, record: Option<&ResumeFile>) -> io::Result<()> {
    let record_path = resume_path(path);
    let about_record = || cannot("write", record_path.display());
    let empty_output = || {
        file.set_len(0)
            .and_then(|()| file.sync_all())
            .map_err(cannot("write", path.display()))
    };
    let Some(record) = record else {
        remove_if_present(&record_path).map_err(about_record())?;
        return empty_output();
    };
    // If the record cannot be made, that is known while the old output is still there.
    let stored = File::options().append(true).create(true).open(&record_path);
    let stored = stored.map_err(about_record())?;
    empty_output()?;
    stored
        .set_len(0)
        .and_then(|()| record.write(&stored))
        .and_then(|()| stored.sync_all())
        .map_err(about_record())
}

fn resume(
    file: &File,
    path: &Path,
    record: &ResumeFile,
    spec: &Arc<Spec>,
) -> Result<LineCount, Error> {
    let version = record.check_against_stored(path)?;
    let kept = kept_lines::keep(file, path, spec, version)?;
    if version < VERSION {
        // The kept lines now follow this release's reading, so an older one must not add to them.
        let record_path = resume_path(path);
        let upgrade = || {
            file.sync_all()?;
            let partial = PartialFile::beside(&record_path)?;
            record.write(&partial.file)?;
            partial.publish(&record_path)
        };
        upgrade().map_err(cannot("write", record_path.display()))?;
    }
    Ok(kept)
}
