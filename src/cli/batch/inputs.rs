//! The files and streams of a job, with each folder replaced by the files in it.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use serde_json::{Value, value::to_raw_value};

use super::{input_folder::Search, logged_table, partition};
use crate::{
    cli::{
        error::{Error, cannot},
        input::Input,
    },
    formats::{Options, Stamp},
};

pub struct JobInput {
    pub input: Input,
    /// The input as messages and output lines name it.
    pub name: String,
    /// How the file was when the job began. A pipe has no stamp.
    pub stamp: Option<Stamp>,
    /// Its place in the folder that was named, unless it was named itself.
    pub path_in_folder: Option<PathBuf>,
    pub partition_id: Option<Value>,
}

impl JobInput {
    fn new(input: Input, path_in_folder: Option<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            name: input.to_string(),
            stamp: input.stamp()?,
            input,
            path_in_folder,
            partition_id: None,
        })
    }

    pub fn name_in_folder(&self) -> Option<String> {
        let path = self.path_in_folder.as_ref()?;
        Some(path.to_string_lossy().into_owned())
    }

    /// The job's options, with the ids that this input's path gives to grids that have none.
    pub fn options(&self, options: &Options) -> io::Result<Options> {
        let mut options = options.clone();
        options.lone_id = self.name_in_folder();
        options.columns.outer_id = self.partition_id.as_ref().map(to_raw_value).transpose()?;
        Ok(options)
    }

    /// Fails if the file has changed since the job began. Later changes fail its reader.
    pub fn check_unchanged(&self, now: Option<Stamp>) -> io::Result<()> {
        let (Some(then), Some(now)) = (self.stamp, now) else {
            return Ok(());
        };
        then.check_unchanged(now)
            .map_err(cannot("read", &self.name))
    }
}

/// Fails now, not hours in, if an input is missing.
pub fn list(named: Vec<Input>, search: &Search, id_name: &str) -> Result<Vec<JobInput>, Error> {
    let stdin_count = named.iter().filter(|it| matches!(it, Input::Stdin)).count();
    if stdin_count > 1 {
        return Err(Error::Usage("standard input can be read only once".into()));
    }
    refuse_files_of_tables(&named)?;

    let mut inputs = Vec::new();
    let mut partitions = Vec::new();
    for input in named {
        match input {
            Input::File(folder) if folder.is_dir() => {
                for file in search.files_in(&folder)? {
                    partitions.push(partition::value(&folder, &file, id_name));
                    inputs.push(JobInput::new(Input::File(folder.join(&file)), Some(file))?);
                }
            }
            input => {
                partitions.push(None);
                inputs.push(JobInput::new(input, None)?);
            }
        }
    }
    for (input, id) in inputs.iter_mut().zip(partition::ids(partitions)) {
        input.partition_id = id;
    }
    Ok(inputs)
}

fn refuse_files_of_tables(named: &[Input]) -> Result<(), Error> {
    // A shell's pattern can name thousands of files, and looking once at their folder is enough.
    let mut last_folder = None;
    for input in named {
        // A pipe has no real path, and a missing file is reported later.
        if let Input::File(path) = input
            && let Ok(real_path) = path.canonicalize()
            && real_path.parent() != last_folder.as_deref()
        {
            logged_table::refuse_part_of(path, real_path.ancestors())?;
            last_folder = real_path.parent().map(Path::to_owned);
        }
    }
    Ok(())
}

/// Refuses to write to any of the inputs, by whatever name.
pub fn protect(inputs: &[JobInput], output: Stamp, name: impl Display) -> Result<(), Error> {
    let is_output = |input: &&JobInput| input.stamp.is_some_and(|it| it.is_same_file(output));
    match inputs.iter().find(is_output) {
        Some(found) => found.input.protect_from(output, name),
        None => Ok(()),
    }
}

pub fn protect_path(inputs: &[JobInput], output: &Path) -> Result<(), Error> {
    match output.metadata() {
        Ok(file) => protect(inputs, Stamp::from(&file), output.display()),
        Err(_) => Ok(()),
    }
}
