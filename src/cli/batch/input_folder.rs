//! Which files of a folder hold the job's grids, and which folders cannot be trusted to say.

use std::{
    ffi::OsStr,
    io,
    path::{self, Path, PathBuf},
};

use glob::Pattern;
use walkdir::{DirEntry, WalkDir};

use super::logged_table;
use crate::cli::error::{Error, cannot};

pub struct Search<'a> {
    include: &'a [Pattern],
    output: Option<OutputPlace<'a>>,
}

/// Where the job writes, which must not be inside an input folder.
struct OutputPlace<'a> {
    as_named: &'a Path,
    /// The real path of as much of it as exists.
    real_path: PathBuf,
}

impl<'a> OutputPlace<'a> {
    fn find(as_named: &'a Path) -> Option<Self> {
        let absolute = path::absolute(as_named).ok()?;
        let real_path = absolute.ancestors().find_map(|it| it.canonicalize().ok())?;
        Some(Self {
            as_named,
            real_path,
        })
    }
}

impl<'a> Search<'a> {
    pub fn new(include: &'a [Pattern], output: Option<&'a Path>) -> Self {
        Self {
            include,
            output: output.and_then(OutputPlace::find),
        }
    }

    /// The paths within `folder` of the files to read, in order. There is at least one.
    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
        let mut walk = walk.into_iter();
        let mut files = Vec::new();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                // An editor's lock file is a hidden link to nowhere. Any other such link may stand
                // for a folder, so --include cannot rule it out.
                Err(error) if is_about_a_hidden_file(&error) => continue,
                Err(error) => return Err(unreadable(folder, error)),
            };
            if entry.file_type().is_dir() {
                if !self.should_enter(&entry)? {
                    walk.skip_current_dir();
                }
            } else if self.is_wanted(entry.file_name()) {
                // A named pipe would keep the job waiting for good.
                if !entry.file_type().is_file() {
                    return Err(refusal(entry.path(), "it is not a plain file"));
                }
                if entry.path_is_symlink() {
                    self.check_real_place(entry.path())?;
                }
                files.push(entry.relative_path().to_owned());
            }
        }
        if !files.is_empty() {
            Ok(files)
        } else if self.include.is_empty() {
            Err(refusal(folder, "it holds no file to read"))
        } else {
            Err(refusal(folder, "no file's name in it matches --include"))
        }
    }

    fn is_wanted(&self, name: &OsStr) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(&name.to_string_lossy());
        let is_included = self.include.is_empty() || self.include.iter().any(matches);
        is_included && !is_hidden(name) && !is_marker(name)
    }

    fn should_enter(&self, folder: &DirEntry) -> Result<bool, Error> {
        let path = folder.path();
        // Whoever names a folder wants it read, even if its name is `.`.
        let was_named = folder.depth() == 0;
        if !was_named && is_hidden(folder.file_name()) {
            return Ok(false);
        }
        if !was_named && is_reserved(folder.file_name()) {
            refuse_unless_empty(path)?;
            return Ok(false);
        }
        if was_named || folder.path_is_symlink() {
            self.check_real_place(path)?;
        } else {
            // The walk has passed through all that is above it.
            logged_table::refuse_part_of(path, [path])?;
        }
        Ok(true)
    }

    /// Refuses a path that leads, through any links, into a logged table or above the output.
    fn check_real_place(&self, path: &Path) -> Result<(), Error> {
        let name = path.display();
        let real_path = path.canonicalize().map_err(cannot("read", &name))?;
        logged_table::refuse_part_of(path, real_path.ancestors())?;
        // A resumed job would find the output among its inputs.
        if let Some(output) = &self.output
            && output.real_path.starts_with(real_path)
        {
            let output = output.as_named.display();
            return Err(Error::Usage(format!(
                "{output} is in the input {name}; write elsewhere"
            )));
        }
        Ok(())
    }
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn is_about_a_hidden_file(error: &walkdir::Error) -> bool {
    let name = error.path().and_then(Path::file_name);
    error.depth() > 0 && name.is_some_and(is_hidden)
}

/// Hadoop's tools keep names that start with `_` for themselves, except partitions like `_day=3`.
fn is_reserved(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b"_") && !name.contains(&b'=')
}

/// A file such as `_SUCCESS`. One such as `_intro.json` is data.
pub fn is_marker(name: &OsStr) -> bool {
    is_reserved(name) && !name.as_encoded_bytes().contains(&b'.')
}

fn refuse_unless_empty(folder: &Path) -> Result<(), Error> {
    for entry in WalkDir::new(folder) {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        if !entry.file_type().is_dir() && entry.depth() > 0 {
            let cause = "a folder whose name starts with _ is a staging area or a commit log, so \
                         it is not known which files count; let its writer finish, or move it";
            return Err(refusal(folder, cause));
        }
    }
    Ok(())
}

fn refusal(path: &Path, cause: &str) -> Error {
    Error::Usage(format!("cannot read {}: {cause}", path.display()))
}

pub fn unreadable(folder: &Path, error: walkdir::Error) -> Error {
    cannot("read", folder.display())(io::Error::other(error)).into()
}
