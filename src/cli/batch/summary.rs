//! What a job that ran to its end says, and so its exit code.

use std::ops::Range;

use super::JobInput;
use crate::{
    cli::{console::say, error::Error},
    formats::ReadError,
};

/// It covers the whole output, including what a resumed job kept.
pub struct Summary {
    pub files: usize,
    pub unread_files: Vec<UnreadFile>,
    pub grids: u64,
    /// The errors that each stand for exactly one grid.
    pub bad_grids: u64,
    /// Where those errors are explained, such as "their lines of the output say why".
    pub explanation: &'static str,
}

/// An input that was not read whole.
pub struct UnreadFile {
    name: String,
    is_in_folder: bool,
    cause: String,
    /// How many entries stand for what was not read.
    pub errors: u64,
    /// The indexes of answers that no checksum has confirmed.
    unverified: Vec<Range<u64>>,
}

impl UnreadFile {
    pub fn new(input: &JobInput, cause: &ReadError) -> Self {
        Self {
            name: input.name.clone(),
            is_in_folder: input.path_in_folder.is_some(),
            cause: cause.to_string(),
            errors: 0,
            unverified: Vec::new(),
        }
    }

    /// Counts the error at `index`, which casts doubt on the `unverified` entries before it.
    pub fn note_error_at(&mut self, index: u64, unverified: u64) {
        self.errors += 1;
        if unverified > 0 {
            self.unverified.push(index - unverified..index);
        }
    }
}

impl Summary {
    pub fn report(self) -> Result<(), Error> {
        if self.unread_files.is_empty() {
            return match self.bad_grids {
                0 => Ok(()),
                _ => Err(Error::BadGrid(self.about_grids())),
            };
        }
        let unread = self.unread_files.len();
        let mut clauses = vec![
            format!("{unread} of {} files could not be read whole", self.files),
            self.about_grids(),
        ];
        for file in &self.unread_files {
            let name = &file.name;
            say(format_args!("{name}: {}", file.cause));
            for indexes in &file.unverified {
                let first = indexes.start;
                let last = indexes.end - 1;
                clauses.push(format!(
                    "the answers at index {first} to {last} ({name}) are unverified"
                ));
            }
        }
        if self.unread_files.iter().any(|file| file.is_in_folder) {
            clauses.push("to read only some of a folder's files, use --include".into());
        }
        Err(Error::UnreadInput(clauses.join("; ")))
    }

    fn about_grids(&self) -> String {
        match (self.bad_grids, self.grids) {
            (0, 1) => "1 grid was solved".into(),
            (0, all) => format!("{all} grids were solved"),
            (bad, all) => format!(
                "{bad} of {all} grids could not be solved; {}",
                self.explanation
            ),
        }
    }
}
