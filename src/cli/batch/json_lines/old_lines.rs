//! Compares the lines that an earlier release wrote with what this one makes of their input.

use std::{io, iter::Peekable};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    cli::batch::{JobInput, reading::Found},
    formats::{Cells, Entry},
    reason::Reason,
    solver,
};

/// The reasons that a server may give for a grid that was read well.
const SERVERS_REASONS: [Reason; 2] = [Reason::LimitExceeded, Reason::Panic];

/// The fields of a line that mean the same in every release. Messages are not among them.
#[derive(Deserialize)]
pub struct StoredLine<'a> {
    pub index: u64,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    pub min_health: Option<i64>,
    /// An object with a reason, or with `--flat` a message beside `error_reason`.
    #[serde(default)]
    error: Value,
    error_reason: Option<&'a str>,
}

pub enum Verdict {
    Keep,
    /// Nothing is lost by solving it again, but it comes out differently or at another index.
    Redo,
    /// It holds an answer that this release does not give, for this reason.
    Refuse(String),
}

/// Takes the lines in order. Errors may have come or gone, but each answer must be found again.
pub struct Comparison<'a, E: Iterator> {
    entries: Peekable<E>,
    inputs: &'a [JobInput],
    version: u64,
    /// Once an error has given way to a grid, there may be any number of grids that have no line.
    may_have_new_grids: bool,
    /// A file that cannot be read may have been passed over as empty, so errors may have moved.
    has_met_unread_file: bool,
}

impl<'a, E: Iterator<Item = io::Result<Found>>> Comparison<'a, E> {
    pub fn new(entries: E, inputs: &'a [JobInput], version: u64) -> Self {
        Self {
            entries: entries.peekable(),
            inputs,
            version,
            may_have_new_grids: false,
            has_met_unread_file: false,
        }
    }

    pub fn judge(&mut self, line: &StoredLine<'_>) -> io::Result<Verdict> {
        match line.min_health {
            Some(answer) => self.judge_answer(line, answer),
            None => self.judge_error(line),
        }
    }

    fn judge_error(&mut self, line: &StoredLine<'_>) -> io::Result<Verdict> {
        let fails_again = |found: &io::Result<Found>| match found {
            Ok(found) => found.entry.grid.is_err() || line.is_from_a_server(),
            Err(_) => true,
        };
        let Some(found) = self.entries.next_if(fails_again).transpose()? else {
            self.may_have_new_grids = true;
            return Ok(Verdict::Redo);
        };
        self.has_met_unread_file |= found.entry.ends_input;
        if line.has_id_of(&found.entry) {
            Ok(Verdict::Keep)
        } else {
            Ok(Verdict::Redo)
        }
    }

    /// Looks for the answer in the next entry, and further on only if entries may have been added.
    fn judge_answer(&mut self, line: &StoredLine<'_>, answer: i64) -> io::Result<Verdict> {
        let mut first_mismatch = None;
        while let Some(found) = self.entries.next().transpose()? {
            let verdict = self.compare(line, answer, &found);
            let Verdict::Refuse(why) = verdict else {
                let has_moved = first_mismatch.is_some();
                return Ok(if has_moved { Verdict::Redo } else { verdict });
            };
            first_mismatch.get_or_insert(why);
            self.has_met_unread_file |= found.entry.ends_input;
            let may_be_a_moved_error = self.has_met_unread_file && found.entry.grid.is_err();
            if !may_be_a_moved_error && !self.may_have_new_grids {
                break;
            }
        }
        let why = first_mismatch.unwrap_or_else(|| "its grid is no longer found".into());
        Ok(Verdict::Refuse(why))
    }

    fn compare(&self, line: &StoredLine<'_>, answer: i64, found: &Found) -> Verdict {
        let right_answer = match &found.entry.grid {
            Ok(Cells::Memory(grid)) => solver::min_health(grid.as_grid()),
            // It is too large to solve again here.
            Ok(Cells::File { .. }) => answer,
            Err(error) => {
                let file = &self.inputs[found.input].name;
                return Verdict::Refuse(format!("its grid is now refused ({file}: {error})"));
            }
        };
        if answer != right_answer {
            return Verdict::Refuse(format!("it is {answer}, and would now be {right_answer}"));
        }
        if line.has_id_of(&found.entry) {
            return Verdict::Keep;
        }
        match line.id {
            Some(id) => Verdict::Refuse(format!("its grid no longer has the id {id}")),
            // Version 1 read no ids from CSV, and is known to resume without them.
            None if self.version == 1 => Verdict::Keep,
            None => Verdict::Redo,
        }
    }
}

impl StoredLine<'_> {
    fn is_from_a_server(&self) -> bool {
        let reason = self.error["reason"].as_str().or(self.error_reason);
        SERVERS_REASONS.iter().any(|it| Some(it.as_str()) == reason)
    }

    fn has_id_of(&self, entry: &Entry) -> bool {
        self.id.map(RawValue::get) == entry.id.as_deref().map(RawValue::get)
    }
}
