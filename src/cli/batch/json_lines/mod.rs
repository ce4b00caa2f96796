//! A job whose output is one line of JSON for each grid.

mod kept_lines;
mod line;
mod old_lines;
mod output_file;
mod plain_file;
mod resume_file;

use std::{io, iter, path::Path, sync::Arc};

use self::output_file::OutputFile;
pub use self::resume_file::resume_path;
use super::{
    IfExists, JobInput, Solver, Spec,
    progress::Progress,
    reading::{Dataset, Section},
    solving::{Label, Outcome, Output},
    summary::Summary,
};
use crate::{cli::error::Error, formats::Reader};

/// The lines of the output, including those that a resumed job kept.
#[derive(Clone, Copy, Default)]
struct LineCount {
    lines: u64,
    errors: u64,
}

pub fn run(
    spec: Spec,
    path: Option<&Path>,
    if_exists: IfExists,
    solver: &Solver,
) -> Result<Summary, Error> {
    let spec = Arc::new(spec);
    let (file, kept) = match path {
        Some(path) => OutputFile::open(path, if_exists, &spec)?,
        None => (OutputFile::stdout(&spec)?, LineCount::default()),
    };
    let mut lines = Lines {
        spec: &spec,
        file,
        buffer: Vec::new(),
        count: kept,
    };
    let mut progress = Progress::new(&spec.inputs);
    let unread_files = solver.solve(spec.clone(), kept.lines, &mut lines, &mut progress)?;
    lines.file.finish()?;

    let errors_of_files: u64 = unread_files.iter().map(|file| file.errors).sum();
    let summary = Summary {
        files: spec.inputs.len(),
        unread_files,
        grids: lines.count.lines - errors_of_files,
        // Someone may have edited the kept lines.
        bad_grids: lines.count.errors.saturating_sub(errors_of_files),
        explanation: "their lines of the output say why",
    };
    progress.finish(summary.grids, summary.bad_grids);
    Ok(summary)
}

impl Dataset for Spec {
    fn inputs(&self) -> &[JobInput] {
        &self.inputs
    }

    fn sections(&self, input: usize) -> io::Result<Vec<Section>> {
        let input = &self.inputs[input];
        let reader = input.input.open(input.options(&self.options)?)?;
        input.check_unchanged(reader.stamp())?;
        let section = |mut reader: Reader| -> Section {
            Box::new(iter::from_fn(move || {
                let entry = reader.next()?;
                Some((entry, reader.bytes_read()))
            }))
        };
        Ok(reader.split().into_iter().map(section).collect())
    }
}

struct Lines<'a> {
    spec: &'a Spec,
    file: OutputFile,
    /// Whole lines that are not yet written.
    buffer: Vec<u8>,
    count: LineCount,
}

impl Output for Lines<'_> {
    fn put(&mut self, label: Label, outcome: Outcome) -> io::Result<()> {
        let index = self.count.lines;
        line::write(&mut self.buffer, self.spec, index, &label, &outcome)?;
        self.count.lines += 1;
        self.count.errors += u64::from(outcome.is_err());
        Ok(())
    }

    fn flush(&mut self, progress: &Progress) -> io::Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        if self.file.is_terminal {
            progress.suspend(|| self.file.write(&self.buffer))?;
        } else {
            self.file.write(&self.buffer)?;
        }
        self.buffer.clear();
        Ok(())
    }
}
