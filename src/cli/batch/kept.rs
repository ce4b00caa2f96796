//! The lines of an output that a resumed job keeps.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    LineCount, Spec, reading,
    resume::{VERSION, refusal},
};
use crate::{
    cli::error::{Error, cannot},
    formats::{Cells, Entry},
    reason::Reason::{AmbiguousInput, BadCell, MalformedInput, RaggedGrid},
    solver,
};

#[derive(Deserialize)]
struct KeptLine<'a> {
    index: u64,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    min_health: Option<i64>,
    /// An object, or with `--flat` a message beside `error_reason`.
    #[serde(default)]
    error: Value,
    error_reason: Option<&'a str>,
}

/// Counts the output's good lines, and cuts off what a kill or a power cut left after them.
///
/// If an older `version` began it, each line must also be what this release makes of the input.
pub fn keep_whole_lines(
    file: &File,
    output: &Path,
    spec: Spec,
    version: u64,
) -> Result<LineCount, Error> {
    let (mut reader, mut text) = (BufReader::with_capacity(256 << 10, file), Vec::new());
    let (mut tally, mut whole_bytes) = (LineCount::default(), 0);
    let mut entries = reading::entries(spec);
    while read_line(&mut reader, &mut text).map_err(cannot("read", output.display()))? {
        let (number, index) = (tally.lines + 1, tally.lines);
        let line = serde_json::from_slice(&text)
            .ok()
            .filter(|it: &KeptLine<'_>| it.index == index);
        let Some(line) = line else {
            let why = format!("its line {number} is not the answer with index {index}");
            return Err(refusal(output, &why));
        };
        let is_same = |(entry, _, _)| line.stands_for(entry, version);
        if version < VERSION && !entries.next().transpose()?.is_some_and(is_same) {
            let why = format!(
                "an earlier release began it, and this one reads the input differently from line \
                 {number} of the output on, so the lines would no longer match their grids"
            );
            return Err(refusal(output, &why));
        }
        tally.lines += 1;
        tally.errors += u64::from(line.min_health.is_none());
        whole_bytes += text.len() as u64;
    }
    file.set_len(whole_bytes)
        .map_err(cannot("write", output.display()))?;
    Ok(tally)
}

/// Reads the next line, unless the file ends in it or has a NUL in it. After a power cut, blocks
/// that never reached the disk read as NUL, which JSON never holds.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let end = memchr::memchr2(b'\n', 0, chunk);
        let length = end.map_or(chunk.len(), |end| end + 1);
        line.extend_from_slice(&chunk[..length]);
        reader.consume(length);
        if end.is_some() {
            break;
        }
    }
    Ok(line.ends_with(b"\n"))
}

impl KeptLine<'_> {
    /// Whether the line is this entry's answer or its error.
    fn stands_for(&self, entry: Entry, version: u64) -> bool {
        // Version 1 read no ids from CSV. An answer is checked below, so it can do without.
        let is_bare_answer = version == 1 && self.id.is_none() && self.error.is_null();
        if !is_bare_answer && self.id.map(RawValue::get) != entry.id.as_deref().map(RawValue::get) {
            return false;
        }
        let reason = self
            .error_reason
            .or(self.error["reason"].as_str())
            .unwrap_or_default();
        let message = self
            .error
            .as_str()
            .or(self.error["message"].as_str())
            .unwrap_or_default();
        let line = self.error["line"].as_u64().unwrap_or(0);
        match (self.min_health, entry.grid) {
            (Some(_), Err(_)) => false,
            (Some(then), Ok(Cells::Memory(grid))) => then == solver::min_health(grid.as_grid()),
            // Version 1 worded its errors differently, so only their places are compared.
            (None, Err(now)) if version == 1 => line == now.line || now.line == 0,
            (None, Ok(_)) if version == 1 => {
                line == entry.line && (line > 0 || reason != MalformedInput.as_str())
            }
            (None, Err(now)) => message.ends_with(&now.message),
            // A grid that is now read can have had no error but the server's.
            (None, Ok(Cells::Memory(_))) => ![MalformedInput, BadCell, RaggedGrid, AmbiguousInput]
                .iter()
                .any(|it| it.as_str() == reason),
            // It is too large to solve again here.
            (_, Ok(Cells::File { .. })) => true,
        }
    }
}
