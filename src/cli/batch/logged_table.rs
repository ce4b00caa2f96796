//! Tables such as Delta's and Iceberg's. Only their log says which of their files count, so a job
//! cannot read them as folders.

use std::{fs, path::Path};

use crate::cli::error::Error;

/// The folders in which a table logs which of its files count.
const LOGS: [(&str, &str); 3] = [
    ("_delta_log", "Delta"),
    (".hoodie", "Hudi"),
    ("_spark_metadata", "Spark streaming"),
];

/// Refuses `path` if one of the `folders` is the root of such a table.
pub fn refuse_part_of<'a>(
    path: &Path,
    folders: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    for folder in folders {
        if let Some(kind) = kind_of_table(folder) {
            return Err(Error::Usage(format!(
                "cannot read {}: it is part of the {kind} table {}, whose files may include \
                 uncommitted or deleted rows; load the table in Python and pass it to \
                 solve_table, or export it as Parquet",
                path.display(),
                folder.display()
            )));
        }
    }
    Ok(())
}

fn kind_of_table(folder: &Path) -> Option<&'static str> {
    for (log, kind) in LOGS {
        if folder.join(log).is_dir() {
            return Some(kind);
        }
    }
    let files = fs::read_dir(folder.join("metadata")).ok()?;
    files.flatten().any(is_snapshot).then_some("Iceberg")
}

/// Such as `00002-<uuid>.metadata.json` or `v2.metadata.json`.
fn is_snapshot(file: fs::DirEntry) -> bool {
    let name = file.file_name().to_string_lossy().into_owned();
    let is_numbered = name.trim_start_matches('v').starts_with(char::is_numeric);
    is_numbered && name.contains(".metadata.json")
}
