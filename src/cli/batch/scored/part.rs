//! The Parquet inputs of a job, each with the scored file that is to be made from it.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::provenance::Origin;
use crate::{
    cli::{
        batch::{
            JobInput,
            destination::has_extension,
            reading::{Dataset, Section},
        },
        blocking::Blocking,
        error::{Error, cannot},
        input::Input,
    },
    formats::{
        Format, Options,
        parquet::scored::{UnscoredTable, starts_as_parquet},
    },
};

/// Where a scored file goes.
#[derive(Clone)]
pub struct TargetFile {
    pub path: PathBuf,
    /// Its place in the output folder, unless it is the whole output.
    pub in_folder: Option<String>,
}

pub struct Part {
    pub target: TargetFile,
    content: Content,
}

enum Content {
    /// It is opened whenever it is needed, since a job may have more files than can be open at once.
    File(PathBuf),
    /// What came through a pipe, in a temporary file.
    Copy(File),
}

impl Part {
    /// Refuses an input that is not meant to be Parquet.
    pub fn new(
        input: &JobInput,
        target: TargetFile,
        format: Option<Format>,
    ) -> Result<Self, Error> {
        let about_input = || cannot("read", &input.name);
        let content = Content::of(input).map_err(about_input())?;
        let is_parquet = match (format, &content) {
            (Some(format), _) => Ok(format == Format::Parquet),
            (None, Content::File(path)) => looks_like_parquet(path),
            (None, Content::Copy(file)) => starts_as_parquet(file),
        };
        if is_parquet.map_err(about_input())? {
            return Ok(Self { target, content });
        }
        let advice = match input.path_in_folder {
            Some(_) => "leave it out with --include '*.parquet', or write JSON Lines",
            None => "write JSON Lines",
        };
        Err(Error::Usage(format!(
            "{} is not Parquet, and only Parquet can be written again with its answers; {advice} \
             with --output answers.jsonl",
            input.name
        )))
    }
}

/// A damaged file is known by its name, and one from Hive, which has no extension, by its content.
pub fn looks_like_parquet(path: &Path) -> io::Result<bool> {
    Ok(has_extension(path, &["parquet"]) || starts_as_parquet(&File::open(path)?)?)
}

impl Content {
    fn of(input: &JobInput) -> io::Result<Self> {
        let copy = |stream: &mut dyn io::Read| {
            let mut file = tempfile::tempfile()?;
            io::copy(stream, &mut file)?;
            Ok(Self::Copy(file))
        };
        match &input.input {
            Input::File(path) if input.stamp.is_some() => Ok(Self::File(path.clone())),
            Input::File(pipe) => copy(&mut File::open(pipe)?),
            Input::Stdin => copy(&mut Blocking(io::stdin())),
            Input::Text(text) => copy(&mut text.as_bytes()),
        }
    }
}

/// Each part is at the same index as its input.
pub struct Parts {
    pub inputs: Vec<JobInput>,
    parts: Vec<Part>,
    pub options: Options,
    route: bool,
}

impl Parts {
    pub fn new(options: Options, route: bool) -> Self {
        Self {
            inputs: Vec::new(),
            parts: Vec::new(),
            options,
            route,
        }
    }

    pub fn push(&mut self, input: JobInput, part: Part) {
        self.inputs.push(input);
        self.parts.push(part);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&JobInput, &Part)> {
        self.inputs.iter().zip(&self.parts)
    }

    pub fn open(&self, input: &JobInput, part: &Part) -> io::Result<UnscoredTable> {
        let file = match &part.content {
            Content::File(path) => {
                let file = File::open(path)?;
                input.check_unchanged(Some((&file.metadata()?).into()))?;
                file
            }
            Content::Copy(file) => file.try_clone()?,
        };
        let columns = input.options(&self.options)?.columns;
        UnscoredTable::open(file, &columns, self.route)
    }

    pub fn origin(&self, table: &UnscoredTable) -> io::Result<Origin> {
        Origin::new(table, self.route, self.options.columns.grid.clone())
    }
}

impl Dataset for Parts {
    fn inputs(&self) -> &[JobInput] {
        &self.inputs
    }

    fn sections(&self, index: usize) -> io::Result<Vec<Section>> {
        let input = &self.inputs[index];
        let table = self.open(input, &self.parts[index]);
        let table = Arc::new(table.map_err(cannot("read", &input.name))?);
        let mut sections: Vec<Section> = Vec::new();
        for entries in table.sections() {
            let table = table.clone();
            let with_progress = move |entry| (entry, table.bytes_read());
            sections.push(Box::new(entries.map(with_progress)));
        }
        Ok(sections)
    }
}
