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
    /// The output as it was named, and the real path of as much of it as exists.
    output: Option<(&'a Path, PathBuf)>,
}

impl<'a> Search<'a> {
    pub fn new(include: &'a [Pattern], output: Option<&'a Path>) -> Self {
        let located = |output| {
            let absolute = path::absolute(output).ok()?;
            let real_path = absolute.ancestors().find_map(|it| it.canonicalize().ok())?;
            Some((output, real_path))
        };
        Self {
            include,
            output: output.and_then(located),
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
        match (files.is_empty(), self.include) {
            (true, []) => Err(refusal(folder, "it holds no file to read")),
            (true, _) => Err(refusal(folder, "no file's name in it matches --include")),
            (false, _) => Ok(files),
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

    fn check_real_place(&self, path: &Path) -> Result<(), Error> {
        let name = path.display();
        let real_path = path.canonicalize().map_err(cannot("read", &name))?;
        logged_table::refuse_part_of(path, real_path.ancestors())?;
        // A resumed job would find the output among its inputs.
        if let Some((output, real_output)) = &self.output
            && real_output.starts_with(real_path)
        {
            let output = output.display();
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
