//! A job's entries, in order. Files, and sections of Parquet files, are decoded side by side.

use std::{io, iter, ops::Range, sync::Arc};

use super::{
    JobInput,
    read_ahead::{self, AHEAD_BYTES, Task},
};
use crate::{
    cli::error::cannot,
    formats::{Cells, Entry},
};

/// Files below this size share a thread, since starting one costs more than reading one.
const SMALL_FILE: u64 = 64 << 10;
const SMALL_FILES_IN_TASK: usize = 64;

/// The inputs of a job, and how to read them. A failed job leaves its threads, so they share it.
pub trait Dataset: Send + Sync + 'static {
    fn inputs(&self) -> &[JobInput];
    /// Opens the input with this index, in sections that can be read on different threads.
    fn sections(&self, input: usize) -> io::Result<Vec<Section>>;
}

/// Entries, each with how many bytes of its input had been read by its end.
pub type Section = Box<dyn Iterator<Item = (io::Result<Entry>, u64)> + Send>;

/// An entry, and where it was found.
pub struct Found {
    pub entry: Entry,
    /// The index of its input.
    pub input: usize,
    /// How much of that input had been read by its end.
    pub bytes_read: u64,
}

/// Which section of which input.
#[derive(Clone, Copy)]
struct SectionIndex {
    input: usize,
    section: usize,
}

impl SectionIndex {
    fn is_later_in_input_than(self, other: Self) -> bool {
        self.input == other.input && self.section > other.section
    }
}

/// What a thread has read, which may turn out to lie after damage.
struct Candidate {
    entry: io::Result<Entry>,
    from: SectionIndex,
    bytes_read: u64,
}

pub fn entries(dataset: Arc<dyn Dataset>) -> impl Iterator<Item = io::Result<Found>> {
    // A pipe is read alone, so that each grid is passed on as soon as it comes.
    let is_file = |input: &JobInput| input.stamp.is_some();
    let all = 0..dataset.inputs().len();
    let groups = runs(dataset.inputs(), all, is_file, usize::MAX);
    let candidates = groups.into_iter().flat_map(move |group| {
        read_ahead::flatten(tasks(dataset.clone(), group), Candidate::bytes)
    });

    let mut last_damaged: Option<SectionIndex> = None;
    candidates.filter_map(move |candidate| {
        // The later sections of a damaged file have been read, but one error stands for them.
        if last_damaged.is_some_and(|damaged| candidate.from.is_later_in_input_than(damaged)) {
            return None;
        }
        if candidate.entry.as_ref().is_ok_and(|it| it.ends_input) {
            last_damaged = Some(candidate.from);
        }
        Some(candidate.entry.map(|entry| Found {
            entry,
            input: candidate.from.input,
            bytes_read: candidate.bytes_read,
        }))
    })
}

/// Cuts a range of the inputs into runs of those that `may_share` one. Any other stands alone.
fn runs(
    inputs: &[JobInput],
    range: Range<usize>,
    may_share: impl Fn(&JobInput) -> bool,
    max_length: usize,
) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for index in range {
        let joins = |run: &Range<usize>| {
            run.len() < max_length && may_share(&inputs[run.start]) && may_share(&inputs[index])
        };
        match runs.last_mut() {
            Some(run) if joins(run) => run.end += 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

/// A task for each section of a large file, and one for each run of small files.
fn tasks(dataset: Arc<dyn Dataset>, group: Range<usize>) -> impl Iterator<Item = Task<Candidate>> {
    let is_small = |input: &JobInput| input.stamp.is_some_and(|it| it.length < SMALL_FILE);
    let runs = runs(dataset.inputs(), group, is_small, SMALL_FILES_IN_TASK);
    runs.into_iter().flat_map(move |run| {
        if run.len() == 1 {
            return tasks_of_input(&dataset, run.start);
        }
        let dataset = dataset.clone();
        let small_files = run.flat_map(move |input| tasks_of_input(&dataset, input));
        vec![Box::new(small_files.flatten()) as Task<Candidate>]
    })
}

fn tasks_of_input(dataset: &Arc<dyn Dataset>, input: usize) -> Vec<Task<Candidate>> {
    let sections = match dataset.sections(input) {
        Ok(sections) => sections,
        Err(error) => {
            return vec![Box::new(iter::once(Candidate {
                entry: Err(error),
                from: SectionIndex { input, section: 0 },
                bytes_read: 0,
            }))];
        }
    };
    let mut tasks: Vec<Task<Candidate>> = Vec::new();
    for (section, entries) in sections.into_iter().enumerate() {
        let name = dataset.inputs()[input].name.clone();
        tasks.push(Box::new(entries.map(move |(entry, bytes_read)| {
            Candidate {
                entry: entry.map_err(cannot("read", &name)),
                from: SectionIndex { input, section },
                bytes_read,
            }
        })));
    }
    tasks
}

impl Candidate {
    /// The memory that it takes.
    fn bytes(&self) -> usize {
        let Ok(Entry { id, grid, .. }) = &self.entry else {
            return size_of::<Self>();
        };
        let id_bytes = id.as_ref().map_or(0, |id| id.get().len());
        let grid_bytes = match grid {
            Ok(Cells::Memory(grid)) => grid.as_grid().bytes().len(),
            // It holds a file open, so few should wait at once.
            Ok(Cells::File { .. }) => AHEAD_BYTES,
            Err(error) => error.message.len(),
        };
        size_of::<Self>() + id_bytes + grid_bytes
    }
}
