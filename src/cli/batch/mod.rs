//! `dungeon batch`: other threads read grids while this one writes their answers.

mod ahead;
mod dataset;
mod kept;
mod lines;
mod output;
mod parts;
mod progress;
mod reading;
mod resume;

use std::{path::PathBuf, thread, time::Duration};

use self::{
    lines::{Label, Lines},
    output::{Existing, Output},
    parts::Part,
    progress::Progress,
};
use super::{
    block_on, connection,
    error::Error,
    input::{self, Input, rejection},
};
use crate::{
    client::batch::{self, Job, inbox},
    formats::{self, Entry, ReadError},
};

/// The time that a working server gets for an answer, however short `--retry-for` is.
const FAIR_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Files of grids, folders of such files, or - for standard input
    #[arg(required = true, value_name = "INPUT", value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<Input>,
    /// Also give each route, and the health on leaving each of its rooms
    #[arg(long)]
    route: bool,
    /// Give every line the same keys, none nested, as data frames need
    #[arg(long)]
    flat: bool,
    /// Give up after this long without an answer from the server
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = crate::parse::duration)]
    retry_for: Duration,
    /// Write to this file, and keep what --resume needs in FILE.resume
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    existing: Existing,
    #[command(flatten)]
    reading: input::Args,
    #[command(flatten)]
    connection: connection::Args,
}

/// All that decides a batch's output. It is never freed, since a failed job leaves its threads.
#[derive(Clone, Copy)]
struct Spec {
    parts: &'static [Part],
    options: &'static formats::Options,
    route: bool,
    flat: bool,
}

/// The lines written so far, before a resume too.
#[derive(Clone, Copy, Default)]
struct LineCount {
    lines: u64,
    errors: u64,
}

pub fn run(args: Args) -> Result<(), Error> {
    let mut target = args.connection.or_embedded()?;
    target.timeout = target.timeout.min(args.retry_for.max(FAIR_WAIT));
    args.output.as_deref().map(output::check_name).transpose()?;
    let options = &*Box::leak(Box::new(args.reading.options()));
    let parts = parts::list(
        args.inputs,
        options.columns.id_name(),
        args.output.as_deref(),
    )?;
    let spec = Spec {
        parts: parts.leak(),
        options,
        route: args.route,
        flat: args.flat,
    };
    let (output, done) = match &args.output {
        Some(path) => Output::file(path, args.existing, spec)?,
        None => (Output::stdout(spec)?, LineCount::default()),
    };

    let progress = Progress::new(spec.parts, &output);
    let mut lines = Lines::new(output, done, spec, progress);
    let (jobs, inbox) = inbox::channel();
    let reading = thread::spawn(move || spec.read(done.lines, &jobs));
    block_on(async {
        let answered = batch::run(&target, args.route, args.retry_for, inbox, &mut lines).await;
        answered.map_err(|failure| Error::from_client(&target, failure))
    })?;
    let unverified = reading
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;

    let LineCount {
        lines,
        errors: errors @ 1..,
    } = lines.finish()?
    else {
        return Ok(());
    };
    let see = "their lines of the output say why";
    Err(Error::BadGrid(format!(
        "{errors} of {lines} grids could not be solved; {see}{unverified}"
    )))
}

type Jobs = inbox::Sender<Job<Label>>;

impl Spec {
    /// Turns every entry but the first `skip` into a job, and says which answers are unverified.
    fn read(self, skip: u64, jobs: &Jobs) -> Result<String, Error> {
        let (mut count, mut note) = (0, String::new());
        for found in reading::entries(self) {
            let (
                Entry { id, line, grid, .. },
                Part {
                    input, name: file, ..
                },
                bytes_read,
            ) = found?;
            if let Err(ReadError {
                unverified: before @ 1..,
                ..
            }) = grid
            {
                let (first, last) = (count - before, count - 1);
                note +=
                    &format!("; the answers at index {first} to {last} ({file}) are unverified");
            }
            count += 1;
            if count > skip {
                let (line, column) = grid
                    .as_ref()
                    .map_or_else(|it| (it.line, it.column), |_| (line, None));
                let id_bytes = id.as_ref().map_or(0, |id| id.get().len());
                let label = Label {
                    id,
                    file,
                    line,
                    column,
                    bytes_read,
                };
                let grid = grid.map(|cells| input.source(cells)).map_err(rejection);
                let job = Job::new(label, id_bytes, grid);
                let bytes = job.bytes;
                jobs.send(job, bytes);
            }
        }
        let too_many = || Error::Usage("the output has more lines than the input has grids".into());
        if count < skip {
            Err(too_many())
        } else {
            Ok(note)
        }
    }
}
