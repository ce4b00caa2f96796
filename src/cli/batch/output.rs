//! Where a batch writes, and what becomes of whatever was there.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::fd::AsFd,
    path::Path,
};

use super::{
    LineCount, Spec, kept, parts,
    resume::{self, ResumeFile},
};
use crate::cli::{
    error::{Error, STDOUT, cannot},
    input::{stamp_behind, warn},
};

// What to do with an output file that exists. With neither flag, it is refused.
#[derive(Clone, Copy, clap::Args)]
pub struct Existing {
    /// Carry on where the output ends, or start it if there is none
    #[arg(long, requires = "output", conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the output if it exists
    #[arg(long, requires = "output")]
    overwrite: bool,
}

pub struct Output {
    pub file: File,
    name: String,
    /// Whether the job is done only once the lines are on disk.
    durable: bool,
}

impl Output {
    pub fn stdout(spec: Spec) -> Result<Self, Error> {
        if let Some(file) = stamp_behind(io::stdout()) {
            parts::protect(spec.parts, file, STDOUT)?;
        }
        let file = io::stdout()
            .as_fd()
            .try_clone_to_owned()
            .map_err(cannot("write", STDOUT))?;
        Ok(Self {
            file: file.into(),
            name: STDOUT.into(),
            durable: false,
        })
    }

    /// Opens the file at the place to write next, and counts the lines that it keeps.
    pub fn file(path: &Path, existing: Existing, spec: Spec) -> Result<(Self, LineCount), Error> {
        let (name, record_path) = (path.display().to_string(), resume::record_path(path));
        for path in [path, &record_path] {
            if let Ok(file) = fs::metadata(path) {
                parts::protect(spec.parts, (&file).into(), path.display())?;
            }
        }
        if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
            if existing.resume {
                return Err(Error::Usage(format!(
                    "cannot resume {name}: it is not a plain file"
                )));
            }
            let file = File::options()
                .write(true)
                .open(path)
                .map_err(cannot("write", &name))?;
            return Ok((
                Self {
                    file,
                    name,
                    durable: false,
                },
                LineCount::default(),
            ));
        }

        let record = ResumeFile::of(spec)?;
        if existing.resume && record.is_none() {
            return Err(Error::Usage(
                "--resume needs every input named as a file, to check that it is the same".into(),
            ));
        }
        let file = open_locked(path, existing)?;
        let tally = match record {
            Some(record) if existing.resume && file.metadata()?.len() > 0 => {
                kept::keep_whole_lines(&file, path, spec, record.check(path)?)?
            }
            // The record is written while the output is empty, and an empty output is simply
            // begun again. So wherever a kill lands, no line lies beside the wrong record.
            record => {
                file.set_len(0)
                    .and_then(|()| file.sync_all())
                    .map_err(cannot("write", &name))?;
                resume::store(record.as_ref(), &record_path)
                    .map_err(cannot("write", record_path.display()))?;
                LineCount::default()
            }
        };
        Ok((
            Self {
                file,
                name,
                durable: true,
            },
            tally,
        ))
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file
            .write_all(lines)
            .map_err(cannot("write", &self.name))
    }

    /// Some file systems report a full disk only now.
    pub fn finish(self) -> io::Result<()> {
        if self.durable {
            self.file.sync_all().map_err(cannot("write", self.name))
        } else {
            Ok(())
        }
    }
}

/// Refuses a name that cannot serve, and warns of one that promises another format.
pub fn check_name(path: &Path) -> Result<(), Error> {
    const OTHER_FORMATS: &str =
        "arrow avro bz2 csv db feather gz npy npz orc parquet pq sqlite tsv xls xlsx xz zip zst";
    let name = path.display();
    if path.as_os_str() == "-" {
        let advice = "leave it out to write to standard output";
        return Err(Error::Usage(format!("--output needs a file; {advice}")));
    }
    let extension = path.extension().unwrap_or_default();
    if let Some(other) = OTHER_FORMATS
        .split(' ')
        .find(|it| extension.eq_ignore_ascii_case(it))
    {
        warn(format_args!(
            "{name} will hold plain JSON Lines, though its name ends in .{other}; to get Parquet \
             or another kind of table, use solve_table in the Python package"
        ));
    }
    Ok(())
}

fn open_locked(path: &Path, existing: Existing) -> Result<File, Error> {
    let (name, is_new) = (path.display(), !existing.resume && !existing.overwrite);
    let mut options = File::options();
    options
        .read(true)
        .append(true)
        .create(true)
        .create_new(is_new);
    let file = options.open(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::Usage(format!(
            "{name} exists; add --resume to carry on with it, or --overwrite to replace it"
        )),
        _ => cannot("write", &name)(error).into(),
    })?;
    // A file system without locks can still take the output.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(Error::Usage(format!("another batch is writing {name}")));
    }
    Ok(file)
}
