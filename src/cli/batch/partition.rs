//! The ids that folders with names such as `id=7` give to the grids under them.

use std::{borrow::Cow, ffi::OsStr, path::Path};

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// What Hive and DuckDB call the partition of nulls.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// The value of the deepest partition on `key`, from the folder that was named down to its `file`.
pub fn value(folder: &Path, file: &Path, key: &str) -> Option<String> {
    let names = folder.file_name().into_iter().chain(file.parent()?);
    let value_in = |name: &OsStr| {
        let (found_key, value) = name.to_str()?.split_once('=')?;
        let is_wanted = decoded(found_key).eq_ignore_ascii_case(key);
        is_wanted.then(|| decoded(value).into_owned())
    };
    names.rev().find_map(value_in)
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// The values as ids, which are numbers only if all of them are.
pub fn ids(values: Vec<Option<String>>) -> impl Iterator<Item = Option<Value>> {
    let is_null = |text: &str| NULLS.contains(&text);
    let are_numbers = values
        .iter()
        .flatten()
        .all(|text| is_null(text) || integer(text).is_some());
    let id = move |text: String| {
        if is_null(&text) {
            Value::Null
        } else if are_numbers {
            integer(&text).into()
        } else {
            text.into()
        }
    };
    values.into_iter().map(move |value| value.map(id))
}

/// Nothing for `007`, which would lose its zeros.
fn integer(text: &str) -> Option<i64> {
    let number: i64 = text.parse().ok()?;
    (number.to_string() == text).then_some(number)
}
