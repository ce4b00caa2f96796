//! The record of a job's spec that `--resume` finds beside its lines.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::cli::{
    batch::{
        Spec,
        resume::{VERSION, hash, refusal},
    },
    error::{Error, cannot},
    input::Input,
};

#[derive(Serialize, Deserialize)]
pub struct ResumeFile {
    version: u64,
    route: bool,
    #[serde(default)]
    flat: bool,
    format: Option<String>,
    header_row: Option<bool>,
    index_column: Option<bool>,
    grid_column: Option<String>,
    id_column: Option<String>,
    #[serde(default)]
    include: Vec<String>,
    inputs: Vec<Fingerprint>,
}

/// A file's content, wherever it lies. Its name counts only within a folder, where it is an id.
#[derive(Serialize, Deserialize, PartialEq)]
struct Fingerprint {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// As JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_id: Option<String>,
    bytes: u64,
    xxh3_128: String,
}

pub fn resume_path(output: &Path) -> PathBuf {
    let mut path = output.as_os_str().to_owned();
    path.push(".resume");
    path.into()
}

impl ResumeFile {
    /// Nothing, if some input can be read only once.
    pub fn of(spec: &Spec) -> io::Result<Option<Self>> {
        let mut inputs = Vec::new();
        for input in &spec.inputs {
            let (Input::File(path), Some(stamp)) = (&input.input, input.stamp) else {
                return Ok(None);
            };
            let hash = File::open(path).and_then(hash);
            inputs.push(Fingerprint {
                path: input.name_in_folder(),
                partition_id: input.partition_id.as_ref().map(ToString::to_string),
                bytes: stamp.length,
                xxh3_128: hash.map_err(cannot("read", &input.name))?,
            });
        }
        let options = &spec.options;
        let format = options.format.and_then(|it| it.to_possible_value());
        Ok(Some(Self {
            version: VERSION,
            route: spec.route,
            flat: spec.flat,
            format: format.map(|format| format.get_name().into()),
            header_row: options.header_row,
            index_column: options.index_column,
            grid_column: options.columns.grid.clone(),
            id_column: options.columns.id.clone(),
            include: spec.include.iter().map(ToString::to_string).collect(),
            inputs,
        }))
    }

    pub fn write(&self, mut file: &File) -> io::Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        file.write_all(line.as_bytes())
    }

    /// Gives the version of the output's own record, unless the output was begun for another spec.
    pub fn check_against_stored(&self, output: &Path) -> Result<u64, Error> {
        let mut stored = Self::load(&resume_path(output)).map_err(|why| refusal(output, &why))?;
        if stored.version < VERSION {
            stored.allow_new_readings(self);
        }
        match stored.difference_from(self) {
            Some(why) => Err(refusal(output, &why)),
            None => Ok(stored.version),
        }
    }

    fn load(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let json = fs::read(path).map_err(|error| cannot("read", &name)(error).to_string())?;
        let damaged = |error| format!("{name} is damaged: {error}");
        let record: serde_json::Value = serde_json::from_slice(&json).map_err(damaged)?;
        match record["version"].as_u64() {
            Some(version) if version > VERSION => Err(format!(
                "{name} is of version {version}, from a later release"
            )),
            _ => serde_json::from_value(record).map_err(damaged),
        }
    }

    /// Lets an older release's job take the flags that its input may need `now`, and the ids that
    /// its partitions give now. That is safe because each of its lines is checked.
    fn allow_new_readings(&mut self, now: &Self) {
        self.header_row = self.header_row.or(now.header_row);
        self.index_column = self.index_column.or(now.index_column);
        self.include.clone_from(&now.include);
        for (then, now) in self.inputs.iter_mut().zip(&now.inputs) {
            then.partition_id.clone_from(&now.partition_id);
        }
    }

    fn difference_from(&self, now: &Self) -> Option<String> {
        for (then, now) in self.flags().into_iter().zip(now.flags()) {
            if then != now {
                return Some(format!("it was begun {then}"));
            }
        }
        if self.inputs.len() != now.inputs.len() {
            return Some(format!(
                "it was begun with {} inputs, not {}",
                self.inputs.len(),
                now.inputs.len()
            ));
        }
        let index = (0..now.inputs.len()).find(|&index| self.inputs[index] != now.inputs[index])?;
        let mut input = format!("input {}", index + 1);
        if let Some(path) = &now.inputs[index].path {
            input += &format!(" ({path})");
        }
        Some(format!("{input} differs from the one it was begun with"))
    }

    /// Each flag that shapes the output, in words that follow "it was begun".
    fn flags(&self) -> [String; 8] {
        [
            switch("route", self.route),
            switch("flat", self.flat),
            valued("format", self.format.as_slice()),
            switch_or_opposite("header-row", self.header_row),
            switch_or_opposite("index-column", self.index_column),
            valued("grid-column", self.grid_column.as_slice()),
            valued("id-column", self.id_column.as_slice()),
            valued("include", &self.include),
        ]
    }
}

fn switch(flag: &str, is_on: bool) -> String {
    if is_on {
        format!("with --{flag}")
    } else {
        format!("without --{flag}")
    }
}

fn switch_or_opposite(flag: &str, choice: Option<bool>) -> String {
    match choice {
        Some(true) => format!("with --{flag}"),
        Some(false) => format!("with --no-{flag}"),
        None => format!("with neither --{flag} nor --no-{flag}"),
    }
}

fn valued(flag: &str, values: &[String]) -> String {
    match values {
        [] => format!("without --{flag}"),
        _ => format!("with --{flag} {}", values.join(" and ")),
    }
}
