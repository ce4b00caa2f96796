//! The files and streams of a job, with each folder replaced by the files in it.

use std::{ffi::OsStr, fmt::Display, io, path::Path};

use serde_json::{Value, value::to_raw_value};
use walkdir::WalkDir;

use super::dataset::{logged_table, partition_ids};
use crate::{
    cli::{
        error::{Error, cannot},
        input::{Input, warn},
    },
    formats::{Options, Reader, Stamp},
};

pub struct Part {
    pub input: Input,
    /// The input as output lines name it.
    pub name: String,
    /// How the file was when the job began. A pipe has no stamp.
    pub stamp: Option<Stamp>,
    pub path_in_folder: Option<String>,
    pub partition_id: Option<Value>,
    /// The length of all the earlier parts.
    pub bytes_before: u64,
}

impl Part {
    /// Fails if the file has changed since the job began. Later changes fail the reader.
    pub fn open(&self, options: &Options) -> io::Result<Reader> {
        let mut options = Options {
            lone_id: self.path_in_folder.clone(),
            ..options.clone()
        };
        options.columns.outer_id = self.partition_id.as_ref().map(to_raw_value).transpose()?;
        let reader = self.input.open(options)?;
        if let (Some(then), Some(now)) = (self.stamp, reader.stamp()) {
            then.check_unchanged(now)
                .map_err(cannot("read", &self.input))?;
        }
        Ok(reader)
    }
}

/// Fails now, not hours in, if an input is missing.
pub fn list(inputs: Vec<Input>, id_name: &str, output: Option<&Path>) -> Result<Vec<Part>, Error> {
    if inputs
        .iter()
        .filter(|input| matches!(input, Input::Stdin))
        .count()
        > 1
    {
        return Err(Error::Usage("standard input can be read only once".into()));
    }
    let (mut files, mut last_folder) = (Vec::new(), None);
    for input in inputs {
        if let Input::File(path) = &input {
            if path.is_dir() {
                files.extend(files_in(path, output)?);
                continue;
            } else if last_folder.replace(path.with_file_name("")) != last_folder
                && let Ok(real) = path.canonicalize()
                && let Some(cause) = real.ancestors().find_map(logged_table)
            {
                // Whoever names a table's file may know that it is current.
                warn(format_args!("{input}: {cause}"));
            }
        }
        files.push((input, None));
    }
    let (ids, mut bytes) = (
        partition_ids(files.iter().map(|(input, _)| input), id_name),
        0,
    );
    let part = |((input, path_in_folder), partition_id): ((Input, _), _)| {
        let (name, stamp, bytes_before) = (input.to_string(), input.stamp()?, bytes);
        bytes += stamp.map_or(0, |stamp| stamp.length);
        Ok(Part {
            input,
            name,
            stamp,
            path_in_folder,
            partition_id,
            bytes_before,
        })
    };
    files.into_iter().zip(ids).map(part).collect()
}

/// Refuses to write to any of the parts, by whatever name.
pub fn protect(parts: &[Part], output: Stamp, name: impl Display) -> Result<(), Error> {
    let same = parts
        .iter()
        .find(|part| part.stamp.is_some_and(|it| it.is_same_file(output)));
    same.map_or(Ok(()), |part| part.input.protect_from(output, name))
}

/// The files under a folder, each with its path within it.
fn files_in(folder: &Path, output: Option<&Path>) -> Result<Vec<(Input, Option<String>)>, Error> {
    let place = output.and_then(|it| std::path::absolute(it).ok()?.parent()?.canonicalize().ok());
    // The folder itself may be named `.`.
    let is_wanted = |depth, path: &Path| depth == 0 || !path.file_name().is_some_and(is_skipped);
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut parts = Vec::new();
    let wanted = walk.filter_entry(|entry| {
        let (is_wanted, name) = (is_wanted(entry.depth(), entry.path()), entry.file_name());
        let may_hold_data = name.as_encoded_bytes().starts_with(b"_") && name != "_temporary";
        if !is_wanted && may_hold_data && entry.file_type().is_dir() {
            warn(format!(
                "{} was left out, as its name starts with _",
                entry.path().display()
            ));
        }
        is_wanted
    });
    for entry in wanted {
        let entry = match entry {
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.path().is_some_and(|it| !is_wanted(error.depth(), it)) => continue,
            entry => entry
                .map_err(io::Error::other)
                .map_err(cannot("read", folder.display()))?,
        };
        let (path, kind) = (entry.path(), entry.file_type());
        let mut refusal = kind.is_dir().then(|| logged_table(path)).flatten();
        // The walk has passed through all that is above any other entry.
        if entry.depth() == 0 || entry.path_is_symlink() {
            let real = path
                .canonicalize()
                .map_err(cannot("read", path.display()))?;
            refusal = real.ancestors().find_map(logged_table);
            // A resumed job would find the output among its inputs.
            if let Some(output) = output.filter(|_| place.iter().any(|it| it.starts_with(&real))) {
                let overlap = format!("{} is in the input {}", output.display(), path.display());
                return Err(Error::Usage(format!("{overlap}; write elsewhere")));
            }
        }
        // A named pipe would keep the job waiting for good.
        let is_special = !kind.is_dir() && !kind.is_file();
        if let Some(cause) = refusal.or(is_special.then(|| "it is not a plain file".into())) {
            return Err(Error::Usage(format!(
                "cannot read {}: {cause}",
                path.display()
            )));
        } else if kind.is_file() {
            let within = entry.relative_path().to_string_lossy().into();
            parts.push((Input::File(entry.into_path()), Some(within)));
        }
    }
    if parts.is_empty() {
        warn(format_args!(
            "{} is empty: it holds no files to read",
            folder.display()
        ));
    }
    Ok(parts)
}

/// Hidden names, and markers such as `_SUCCESS` and `_temporary`. A file such as `_intro.json` and
/// a partition such as `_day=3` are data.
fn is_skipped(name: &OsStr) -> bool {
    match name.as_encoded_bytes() {
        [b'.', ..] => true,
        [b'_', rest @ ..] => !rest.contains(&b'.') && !rest.contains(&b'='),
        _ => false,
    }
}
