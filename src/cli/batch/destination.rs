//! What the name that is given to `--output` asks for.

use std::{fs::File, path::Path};

use super::json_lines;
use crate::{
    cli::{console::say, error::Error},
    formats::parquet::scored::starts_as_parquet,
};

/// JSON Lines under these names would be taken for something else.
const REFUSED_TABLES: &[&str] = &["csv", "tsv", "xlsx"];
const REFUSED_COMPRESSION: &[&str] = &["gz", "zst"];
const OTHER_FORMATS: &[&str] = &[
    "arrow", "avro", "bz2", "db", "feather", "npy", "npz", "orc", "pq", "sqlite", "xls", "xz",
    "zip",
];

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// With no path, they go to standard output.
    JsonLines(Option<&'a Path>),
    ScoredFile(&'a Path),
    ScoredFolder(&'a Path),
}

/// What becomes of an output that is already there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Refuse,
    Resume,
    Overwrite,
}

impl<'a> Destination<'a> {
    pub fn choose(output: Option<&'a Path>, if_exists: IfExists) -> Result<Self, Error> {
        let Some(path) = output else {
            return Ok(Self::JsonLines(None));
        };
        let name = path.display();
        let refuse = |message| Err(Error::Usage(message));
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            Ok(Self::ScoredFolder(path))
        } else if path.as_os_str() == "-" {
            refuse("--output needs a file; leave it out to write to standard output".into())
        } else if path.is_dir() {
            refuse(format!(
                "{name} is a folder; to write scored Parquet files into it, name it {name}/"
            ))
        } else if if_exists == IfExists::Resume && holds_a_stored_job(path) {
            Ok(Self::JsonLines(output))
        } else if has_extension(path, &["parquet"]) {
            Ok(Self::ScoredFile(path))
        } else if has_extension(path, REFUSED_TABLES) {
            refuse(format!(
                "cannot write {name}: the output is JSON Lines or Parquet; name a .jsonl file and \
                 add --flat, or a .parquet file for a Parquet input, and convert that"
            ))
        } else if has_extension(path, REFUSED_COMPRESSION) {
            refuse(format!(
                "cannot write {name}: the output is not compressed; leave out --output, and pipe \
                 the lines to gzip or zstd"
            ))
        } else {
            if has_extension(path, OTHER_FORMATS) {
                say(format_args!(
                    "{name} will hold plain JSON Lines; for a table, name a .parquet file"
                ));
            }
            Ok(Self::JsonLines(output))
        }
    }
}

/// Earlier releases wrote JSON Lines under any name, and their jobs must resume. Their record may
/// also lie beside a Parquet file that has since taken that name.
fn holds_a_stored_job(path: &Path) -> bool {
    let is_parquet = || File::open(path).and_then(|file| starts_as_parquet(&file));
    json_lines::resume_path(path).exists()
        && path.metadata().is_ok_and(|file| file.len() > 0)
        && !is_parquet().unwrap_or(false)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let found = path.extension().unwrap_or_default();
    extensions.iter().any(|it| found.eq_ignore_ascii_case(it))
}

pub fn already_exists(path: &Path) -> Error {
    Error::Usage(format!(
        "{} exists; add --resume to carry on with it, or --overwrite to replace it",
        path.display()
    ))
}
