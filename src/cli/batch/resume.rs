//! The record of a job's spec that `--resume` finds beside the output.
//!
//! Its format is in docs/reference/batch-output.md. Every later release must read every version.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::Spec;
use crate::{
    cli::{
        error::{Error, cannot},
        input::Input,
    },
    formats::Columns,
};

/// Raise it whenever an input comes to be read differently, as well as for new fields.
pub const VERSION: u64 = 3;

#[derive(Serialize, Deserialize)]
pub struct ResumeFile {
    version: u64,
    route: bool,
    #[serde(default)]
    flat: bool,
    format: Option<String>,
    header_row: Option<bool>,
    grid_column: Option<String>,
    id_column: Option<String>,
    inputs: Vec<Fingerprint>,
}

/// A file's content, wherever it lies. Its name counts only within a folder, where it is an id.
#[derive(Serialize, Deserialize)]
struct Fingerprint {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// As JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_id: Option<String>,
    bytes: u64,
    xxh3_128: String,
}

pub fn record_path(output: &Path) -> PathBuf {
    let mut path = output.as_os_str().to_owned();
    path.push(".resume");
    path.into()
}

impl ResumeFile {
    /// Nothing, if some input can be read only once.
    pub fn of(spec: Spec) -> io::Result<Option<Self>> {
        let mut inputs = Vec::new();
        for part in spec.parts {
            let (Input::File(path), Some(it)) = (&part.input, part.stamp) else {
                return Ok(None);
            };
            inputs.push(Fingerprint {
                path: part.path_in_folder.clone(),
                partition_id: part.partition_id.as_ref().map(ToString::to_string),
                bytes: it.length,
                xxh3_128: hash(path).map_err(cannot("read", &part.input))?,
            });
        }
        let format = spec
            .options
            .format
            .and_then(|format| format.to_possible_value());
        let Columns {
            grid: grid_column,
            id: id_column,
            ..
        } = spec.options.columns.clone();
        Ok(Some(Self {
            version: VERSION,
            route: spec.route,
            flat: spec.flat,
            format: format.map(|format| format.get_name().into()),
            header_row: spec.options.header_row,
            grid_column,
            id_column,
            inputs,
        }))
    }

    /// Gives the version of the output's own record, unless the output was begun for another spec.
    pub fn check(&self, output: &Path) -> Result<u64, Error> {
        let begun = load(&record_path(output)).map_err(|why| refusal(output, &why))?;
        let flag = begun
            .flags()
            .into_iter()
            .zip(self.flags())
            .find(|(then, now)| then != now);
        let changed = self
            .inputs
            .iter()
            .zip(&begun.inputs)
            .position(|(now, then)| {
                (&now.path, now.bytes, &now.xxh3_128) != (&then.path, then.bytes, &then.xxh3_128)
                    || begun.version > 2 && now.partition_id != then.partition_id
            });
        let why = if let Some((then, _)) = flag {
            format!("it was begun {then}")
        } else if begun.inputs.len() != self.inputs.len() {
            format!(
                "it was begun with {} inputs, not {}",
                begun.inputs.len(),
                self.inputs.len()
            )
        } else if let Some(at) = changed {
            let path = self.inputs[at]
                .path
                .as_ref()
                .map_or(String::new(), |it| format!(" ({it})"));
            format!(
                "input {}{path} differs from the one it was begun with",
                at + 1
            )
        } else {
            return Ok(begun.version);
        };
        Err(refusal(output, &why))
    }

    /// Each flag that shapes the output, in words that follow "it was begun".
    fn flags(&self) -> [String; 6] {
        let switch = |flag, is_on| format!("{} {flag}", if is_on { "with" } else { "without" });
        let valued = |flag, value: &Option<String>| match value {
            Some(value) => format!("with {flag} {value}"),
            None => format!("without {flag}"),
        };
        let header = match self.header_row {
            Some(true) => "with --header-row",
            Some(false) => "with --no-header-row",
            None => "with neither --header-row nor --no-header-row",
        };
        [
            switch("--route", self.route),
            switch("--flat", self.flat),
            valued("--format", &self.format),
            header.into(),
            valued("--grid-column", &self.grid_column),
            valued("--id-column", &self.id_column),
        ]
    }
}

pub fn refusal(output: &Path, why: &str) -> Error {
    Error::Usage(format!(
        "cannot resume {}: {why}; --overwrite starts again",
        output.display()
    ))
}

fn load(path: &Path) -> Result<ResumeFile, String> {
    let name = path.display();
    let json = fs::read(path).map_err(|error| cannot("read", &name)(error).to_string())?;
    let damaged = |error| format!("{name} is damaged: {error}");
    let record: serde_json::Value = serde_json::from_slice(&json).map_err(damaged)?;
    match record["version"]
        .as_u64()
        .filter(|version| !(1..=VERSION).contains(version))
    {
        Some(version) => Err(format!(
            "{name} is of version {version}, from a later release"
        )),
        None => serde_json::from_value(record).map_err(damaged),
    }
}

/// Replaces the stored record, or removes it if there is none to store.
pub fn store(record: Option<&ResumeFile>, path: &Path) -> io::Result<()> {
    let Some(record) = record else {
        return if path.exists() {
            fs::remove_file(path)
        } else {
            Ok(())
        };
    };
    let mut file = File::create(path)?;
    file.write_all((serde_json::to_string(record)? + "\n").as_bytes())?;
    file.sync_all()
}

fn hash(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, Xxh3Default::new(), [0; 64 << 10]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    Ok(format!("{:032x}", hash.digest128()))
}
