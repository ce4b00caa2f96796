//! The lines of an output that a resumed job keeps.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::LineCount;
use crate::{
    cli::{
        batch::{
            Spec, reading,
            resume::{VERSION, refusal},
        },
        error::{Error, cannot, say},
    },
    formats::{Cells, Entry},
    reason::Reason,
    solver,
};

/// The reasons that a server may give for a grid that was read well.
const SERVERS_REASONS: [Reason; 2] = [Reason::LimitExceeded, Reason::Panic];

/// The fields of a line that mean the same in every release. Messages are not among them.
#[derive(Deserialize)]
struct StoredLine<'a> {
    index: u64,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    min_health: Option<i64>,
    /// An object with a reason, or with `--flat` a message beside `error_reason`.
    #[serde(default)]
    error: Value,
    error_reason: Option<&'a str>,
}

/// What to do with a line that an earlier release wrote.
enum Verdict {
    Keep,
    /// It holds nothing wrong, but this release reads more. That may shift all the later lines.
    Redo,
    /// It holds an answer that this release does not give, for this reason.
    Refuse(String),
}

/// Counts the output's good lines, and cuts off what a kill or a power cut left after them.
///
/// If an older `version` began it, each line must also be what this release makes of the input.
pub fn keep(
    file: &File,
    output: &Path,
    spec: &Arc<Spec>,
    version: u64,
) -> Result<LineCount, Error> {
    let name = output.display();
    let mut reader = BufReader::with_capacity(256 << 10, file);
    let mut entries = reading::entries(spec.clone());
    let mut text = Vec::new();
    let mut kept = LineCount::default();
    let mut kept_bytes = 0;
    while read_line(&mut reader, &mut text).map_err(cannot("read", &name))? {
        let index = kept.lines;
        let number = index + 1;
        let line = serde_json::from_slice::<StoredLine<'_>>(&text).ok();
        let Some(line) = line.filter(|line| line.index == index) else {
            let why = format!("its line {number} is not the answer with index {index}");
            return Err(refusal(output, &why));
        };
        if version < VERSION {
            let entry = entries.next().transpose()?.map(|found| found.entry);
            let change = || {
                format!(
                    "an earlier release began it, and this one reads the input differently from \
                     line {number} of the output on"
                )
            };
            match line.verdict(entry, version) {
                Verdict::Keep => {}
                Verdict::Redo => {
                    say(format_args!("{name}: {}; solving from there", change()));
                    break;
                }
                Verdict::Refuse(why) => {
                    return Err(refusal(output, &format!("{}: {why}", change())));
                }
            }
        }
        kept.lines += 1;
        kept.errors += u64::from(line.min_health.is_none());
        kept_bytes += text.len() as u64;
    }
    file.set_len(kept_bytes).map_err(cannot("write", &name))?;
    Ok(kept)
}

/// Reads the next line, unless the file ends in it or has a NUL in it. After a power cut, blocks
/// that never reached the disk read as NUL, which JSON never holds.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let chunk = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', 0, chunk);
        let length = end.map_or(chunk.len(), |end| end + 1);
        line.extend_from_slice(&chunk[..length]);
        reader.consume(length);
        if end.is_some() || length == 0 {
            return Ok(line.ends_with(b"\n"));
        }
    }
}

impl StoredLine<'_> {
    /// Compares the line with the `entry` that now has its index, if any has.
    fn verdict(&self, entry: Option<Entry>, version: u64) -> Verdict {
        match (self.min_health, entry) {
            (Some(answer), Some(entry)) => self.verdict_on_answer(answer, &entry, version),
            (Some(_), None) => Verdict::Refuse("it answers a grid that is no longer found".into()),
            (None, Some(entry)) if self.is_still_the_error_of(&entry) => Verdict::Keep,
            (None, _) => Verdict::Redo,
        }
    }

    fn verdict_on_answer(&self, answer: i64, entry: &Entry, version: u64) -> Verdict {
        let right_answer = match &entry.grid {
            Ok(Cells::Memory(grid)) => solver::min_health(grid.as_grid()),
            // It is too large to solve again here.
            Ok(Cells::File { .. }) => answer,
            Err(error) => return Verdict::Refuse(format!("its grid is now refused ({error})")),
        };
        if answer != right_answer {
            return Verdict::Refuse(format!(
                "its answer is {answer}, and would now be {right_answer}"
            ));
        }
        match self.id {
            _ if self.has_id_of(entry) => Verdict::Keep,
            Some(id) => Verdict::Refuse(format!("its grid no longer has the id {id}")),
            // Version 1 read no ids from CSV, and is known to resume without them.
            None if version == 1 => Verdict::Keep,
            None => Verdict::Redo,
        }
    }

    fn is_still_the_error_of(&self, entry: &Entry) -> bool {
        let reason = self.error["reason"].as_str().or(self.error_reason);
        let is_the_servers = SERVERS_REASONS.iter().any(|it| Some(it.as_str()) == reason);
        self.has_id_of(entry) && (entry.grid.is_err() || is_the_servers)
    }

    fn has_id_of(&self, entry: &Entry) -> bool {
        self.id.map(RawValue::get) == entry.id.as_deref().map(RawValue::get)
    }
}
