//! A batch's outcomes as JSON Lines.

use std::io;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{LineCount, Output, Progress, Spec};
use crate::{
    client::{CallError, Rejection, batch::Sink},
    formats::{Id, placed},
    wire::pb,
};

/// Where a grid came from.
pub struct Label {
    pub id: Id,
    pub file: &'static str,
    /// From 1, or 0 in a file that has no lines.
    pub line: u64,
    pub column: Option<u64>,
    /// How much of all the inputs had been read by the grid's end.
    pub bytes_read: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    index: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_health: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'a pb::Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<LineError<'a>>,
}

#[derive(Serialize)]
struct LineError<'a> {
    reason: &'a str,
    message: &'a str,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u64>,
}

/// A line of `--flat`. Data frames take a column's type from the first lines, so every key is
/// always there, and the error's two are strings even when there is none.
#[derive(Serialize)]
struct FlatLine<'a> {
    index: u64,
    id: Option<&'a RawValue>,
    file: &'a str,
    min_health: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moves: Option<Option<&'a str>>,
    error_reason: &'a str,
    error: String,
}

pub struct Lines {
    output: Output,
    /// Whole lines not yet written.
    buffer: Vec<u8>,
    tally: LineCount,
    spec: Spec,
    progress: Progress,
}

impl Lines {
    pub fn new(output: Output, tally: LineCount, spec: Spec, progress: Progress) -> Self {
        Self {
            output,
            buffer: Vec::new(),
            tally,
            spec,
            progress,
        }
    }

    pub fn finish(self) -> io::Result<LineCount> {
        self.output.finish()?;
        self.progress.finish(self.tally);
        Ok(self.tally)
    }
}

impl Sink<Label> for Lines {
    fn put(&mut self, label: Label, outcome: Result<pb::Solution, Rejection>) -> io::Result<()> {
        let Label {
            id,
            file,
            line,
            column,
            bytes_read,
        } = label;
        let (index, id) = (self.tally.lines, id.as_deref());
        let (solution, error) = (outcome.as_ref().ok(), outcome.as_ref().err());
        let min_health = solution.map(|solution| solution.min_health);
        let route = solution.and_then(|solution| solution.route.as_ref());
        if self.spec.flat {
            let moves = self.spec.route.then_some(route.map(|route| &*route.moves));
            let error_reason = error.map_or("", |error| &error.reason);
            let error = error.map_or(String::new(), |error| placed(line, column, &error.message));
            let flat = FlatLine {
                index,
                id,
                file,
                min_health,
                moves,
                error_reason,
                error,
            };
            serde_json::to_writer(&mut self.buffer, &flat)?;
        } else {
            let line = (line > 0).then_some(line);
            let error = error.map(|Rejection { reason, message }| LineError {
                reason,
                message,
                file,
                line,
                column,
            });
            serde_json::to_writer(
                &mut self.buffer,
                &Line {
                    index,
                    id,
                    min_health,
                    route,
                    error,
                },
            )?;
        }
        self.buffer.push(b'\n');
        self.tally.lines += 1;
        self.tally.errors += u64::from(outcome.is_err());
        self.progress.count(bytes_read);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            self.progress.around(|| self.output.write(&self.buffer))?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn retrying(&mut self, failure: &CallError) {
        self.progress.say(format_args!("retrying after {failure}"));
    }

    fn name(&self, label: &Label) -> String {
        let id = label
            .id
            .as_ref()
            .map(|id| format!(", id {id}"))
            .unwrap_or_default();
        let line = if label.line > 0 {
            format!(", line {}", label.line)
        } else {
            String::new()
        };
        format!(
            "the grid at index {} ({}{line}{id})",
            self.tally.lines, label.file
        )
    }
}
