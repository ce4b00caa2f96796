//! A job's entries, in order. Files, and sections of Parquet files, are decoded side by side.

use std::{io, iter, ptr};

use super::ahead::{self, AHEAD_BYTES, Task};
use super::{Part, Spec};
use crate::cli::error::cannot;
use crate::formats::{Cells, Entry, Options, Reader};

/// Files below this size share a thread, since starting one costs more than reading one.
const SMALL_FILE: u64 = 64 << 10;
const SMALL_FILES_IN_TASK: usize = 64;

/// What a reader gave when it was asked for an entry.
struct Step {
    part: &'static Part,
    entry: Option<io::Result<Entry>>,
    bytes_read: u64,
}

/// Each entry with its part, and how much of all the inputs had been read by its end.
pub fn entries(spec: Spec) -> impl Iterator<Item = io::Result<(Entry, &'static Part, u64)>> {
    // A pipe is read alone, so that each grid is passed on as soon as it comes.
    let runs = spec
        .parts
        .chunk_by(|left, right| left.stamp.and(right.stamp).is_some());
    let steps = runs.flat_map(move |parts| ahead::flatten(tasks(parts, spec.options), Step::bytes));
    let mut ended = None;
    steps.filter_map(
        move |Step {
                  part,
                  entry,
                  bytes_read,
              }| {
            // The later sections of a damaged file have been read, but one error stands for them.
            if ended.is_some_and(|ended| ptr::eq(ended, part)) {
                return None;
            }
            ended = matches!(
                entry,
                Some(Ok(Entry {
                    ends_input: true,
                    ..
                }))
            )
            .then_some(part);
            Some(entry?.map(|entry| (entry, part, part.bytes_before + bytes_read)))
        },
    )
}

fn tasks(parts: &'static [Part], options: &'static Options) -> impl Iterator<Item = Task<Step>> {
    let is_small = |part: &Part| part.stamp.is_some_and(|stamp| stamp.length < SMALL_FILE);
    let runs = parts.chunk_by(move |left, right| is_small(left) && is_small(right));
    let sections = move |part: &'static Part| match part.open(options) {
        Ok(reader) => reader
            .split()
            .into_iter()
            .map(|reader| steps(part, reader))
            .collect(),
        Err(error) => {
            let step = Step {
                part,
                entry: Some(Err(error)),
                bytes_read: 0,
            };
            vec![Box::new(iter::once(step)) as Task<_>]
        }
    };
    runs.flat_map(|run| run.chunks(SMALL_FILES_IN_TASK))
        .flat_map(move |files| match files {
            [part] => sections(part),
            _ => vec![Box::new(files.iter().flat_map(sections).flatten()) as Task<_>],
        })
}

fn steps(part: &'static Part, reader: Reader) -> Task<Step> {
    let (mut unfinished, input) = (Some(reader), &part.input);
    Box::new(iter::from_fn(move || {
        let reader = unfinished.as_mut()?;
        let entry = reader
            .next()
            .map(|entry| entry.map_err(cannot("read", input)));
        let bytes_read = reader.bytes_read();
        unfinished.take_if(|_| entry.is_none());
        Some(Step {
            part,
            entry,
            bytes_read,
        })
    }))
}

impl Step {
    fn bytes(&self) -> usize {
        let Some(Ok(Entry { id, grid, .. })) = &self.entry else {
            return size_of::<Self>();
        };
        let grid_bytes = match grid {
            Ok(Cells::Memory(grid)) => grid.as_grid().bytes().len(),
            // It holds a file open, so few should wait at once.
            Ok(Cells::File { .. }) => AHEAD_BYTES,
            Err(error) => error.message.len(),
        };
        size_of::<Self>() + id.as_ref().map_or(0, |id| id.get().len()) + grid_bytes
    }
}
