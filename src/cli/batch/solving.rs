//! Joins the readers to the client, and the client to an output.

use std::{collections::BTreeMap, io, panic, sync::Arc, thread, time::Duration};

use super::{
    JobInput,
    progress::Progress,
    reading::{self, Dataset, Found},
    summary::UnreadFile,
};
use crate::{
    cli::{block_on, error::Error, input::rejection},
    client::{
        CallError, Rejection, Target,
        batch::{self, Job, Sink, inbox},
    },
    formats::Id,
    wire::pb,
};

/// The time that a working server gets for an answer, however short `--retry-for` is.
const FAIR_WAIT: Duration = Duration::from_secs(5);

pub type Outcome = Result<pb::Solution, Rejection>;

/// Takes the outcome of each entry, in order.
pub trait Output {
    fn put(&mut self, label: Label, outcome: Outcome) -> io::Result<()>;
    /// Called before each wait for more outcomes.
    fn flush(&mut self, progress: &Progress) -> io::Result<()>;
}

/// Where a grid came from.
pub struct Label {
    /// The index of its input.
    pub input: usize,
    pub id: Id,
    /// From 1, or 0 in a file that has no lines.
    pub line: u64,
    pub column: Option<u64>,
    /// Whether it is an error that stands for more than one grid.
    pub ends_input: bool,
    /// How much of all the inputs had been read by the grid's end.
    bytes_read: u64,
}

pub struct Solver {
    target: Target,
    retry_for: Duration,
    with_route: bool,
}

impl Solver {
    pub fn new(mut target: Target, retry_for: Duration, with_route: bool) -> Self {
        target.timeout = target.timeout.min(retry_for.max(FAIR_WAIT));
        Self {
            target,
            retry_for,
            with_route,
        }
    }

    /// Gives `output` the outcome of every entry but the first `skip`. Returns the inputs that
    /// could not be read whole, even among the skipped entries.
    pub fn solve(
        &self,
        dataset: Arc<dyn Dataset>,
        skip: u64,
        output: &mut dyn Output,
        progress: &mut Progress,
    ) -> Result<Vec<UnreadFile>, Error> {
        let (jobs, inbox) = inbox::channel();
        // If the job fails, this thread is left behind, since it may be waiting for a pipe.
        let reading = thread::spawn({
            let dataset = dataset.clone();
            move || send_jobs(&dataset, skip, &jobs)
        });
        let mut sink = Reporter {
            output,
            progress,
            inputs: dataset.inputs(),
            next_index: skip,
        };
        block_on(async {
            let target = &self.target;
            batch::run(target, self.with_route, self.retry_for, inbox, &mut sink)
                .await
                .map_err(|failure| Error::from_client(target, failure))
        })?;
        reading
            .join()
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
    }
}

/// Reads every entry, sends all but the first `skip`, and returns the inputs not read whole.
fn send_jobs(
    dataset: &Arc<dyn Dataset>,
    skip: u64,
    jobs: &inbox::Sender<Job<Label>>,
) -> Result<Vec<UnreadFile>, Error> {
    let inputs = dataset.inputs();
    let offsets = offsets(inputs);
    let mut unread_by_input = BTreeMap::new();
    let mut index = 0;
    for found in reading::entries(dataset.clone()) {
        let found = found?;
        let input = &inputs[found.input];
        if found.entry.ends_input
            && let Err(error) = &found.entry.grid
        {
            // An input may get here more than once, since each array of an `.npz` may be damaged.
            let file = unread_by_input
                .entry(found.input)
                .or_insert_with(|| UnreadFile::new(input, error));
            file.note_error_at(index, error.unverified);
        }
        if index >= skip {
            let offset = offsets[found.input];
            let job = job(found, input, offset);
            let bytes = job.bytes;
            jobs.send(job, bytes);
        }
        index += 1;
    }
    if index < skip {
        let message = "the output has more lines than the input has grids";
        return Err(Error::Usage(message.into()));
    }
    Ok(unread_by_input.into_values().collect())
}

/// For each input, the length of all those before it.
fn offsets(inputs: &[JobInput]) -> Vec<u64> {
    let mut offsets = Vec::new();
    let mut total = 0;
    for input in inputs {
        offsets.push(total);
        total += input.stamp.map_or(0, |stamp| stamp.length);
    }
    offsets
}

fn job(found: Found, input: &JobInput, offset: u64) -> Job<Label> {
    let entry = found.entry;
    let (line, column) = match &entry.grid {
        Ok(_) => (entry.line, None),
        Err(error) => (error.line, error.column),
    };
    let id_bytes = entry.id.as_ref().map_or(0, |id| id.get().len());
    let label = Label {
        input: found.input,
        id: entry.id,
        line,
        column,
        ends_input: entry.ends_input,
        bytes_read: offset + found.bytes_read,
    };
    let grid = entry.grid.map(|cells| input.input.source(cells));
    Job::new(label, id_bytes, grid.map_err(rejection))
}

/// Passes outcomes to the output, and tells the user how the job is going.
struct Reporter<'a> {
    output: &'a mut dyn Output,
    progress: &'a mut Progress,
    inputs: &'a [JobInput],
    next_index: u64,
}

impl Sink<Label> for Reporter<'_> {
    fn put(&mut self, label: Label, outcome: Outcome) -> io::Result<()> {
        self.next_index += 1;
        self.progress.count_grid(label.bytes_read);
        self.output.put(label, outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.progress.update();
        self.output.flush(self.progress)
    }

    fn retrying(&mut self, failure: &CallError) {
        self.progress.say(format_args!("retrying after {failure}"));
    }

    fn name(&self, label: &Label) -> String {
        let mut place = self.inputs[label.input].name.clone();
        if label.line > 0 {
            place += &format!(", line {}", label.line);
        }
        if let Some(id) = &label.id {
            place += &format!(", id {id}");
        }
        format!("the grid at index {} ({place})", self.next_index)
    }
}
