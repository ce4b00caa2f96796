//! What the folders above a file say about its rows.

use std::{fs, path::Path};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::cli::input::Input;

/// Hive's name for the partition of nulls.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Why the files under `folder` cannot be trusted, if it is the root of a table that keeps a log.
pub fn logged_table(folder: &Path) -> Option<String> {
    // Such as `00002-<uuid>.metadata.json` or `v2.metadata.json`.
    let is_snapshot = |file: fs::DirEntry| {
        let name = file.file_name().to_string_lossy().into_owned();
        name.trim_start_matches('v').starts_with(char::is_numeric)
            && name.contains(".metadata.json")
    };
    let kind = if ["_delta_log", ".hoodie"]
        .iter()
        .any(|log| folder.join(log).is_dir())
    {
        "Delta or Hudi"
    } else {
        let metadata = fs::read_dir(folder.join("metadata")).ok()?;
        metadata.flatten().any(is_snapshot).then_some("Iceberg")?
    };
    Some(format!(
        "it is part of the {kind} table {}, whose files include deleted rows; load the table in \
         Python and pass it to solve_table, or export it as Parquet",
        folder.display()
    ))
}

/// For each input, the id in a folder's name such as `id=7`. They are numbers only if all are.
pub fn partition_ids<'a>(inputs: impl Iterator<Item = &'a Input>, key: &str) -> Vec<Option<Value>> {
    let value = |input: &Input| {
        let Input::File(path) = input else {
            return None;
        };
        let mut pairs = path
            .parent()?
            .iter()
            .filter_map(|name| name.to_str()?.split_once('='));
        let (_, value) = pairs.rfind(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
    };
    let values: Vec<_> = inputs.map(value).collect();
    let number = |text: &str| {
        text.parse::<i64>()
            .ok()
            .filter(|number| number.to_string() == text)
    };
    let are_numbers = values
        .iter()
        .flatten()
        .all(|text| text == NULL || number(text).is_some());
    let id = |text: String| {
        if are_numbers || text == NULL {
            number(&text).into()
        } else {
            text.into()
        }
    };
    values.into_iter().map(|value| value.map(id)).collect()
}
