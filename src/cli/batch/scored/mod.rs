//! A job whose output is its Parquet input with the answers added, as one file or a folder of them.
//!
//! Every input is inspected before anything is written. Then the [`writer`] takes the answers, on
//! a thread of its own, and publishes each [`part`] when it is whole.

mod output_folder;
mod part;
mod provenance;
mod writer;

use std::{io, path::Path, sync::Arc, thread};

use self::{
    output_folder::OutputFolder,
    part::{Part, Parts, TargetFile},
    provenance::Existing,
};
use super::{
    IfExists, JobInput, Solver, Spec,
    destination::already_exists,
    inputs::protect_path,
    json_lines,
    partial_file::{PartialFile, folder_of, remove_if_present, sync_folder},
    progress::Progress,
    resume::refusal,
    summary::{Summary, UnreadFile},
};
use crate::{
    cli::{
        error::{Error, cannot},
        input::Input,
    },
    formats::{ReadError, parquet::scored::UnscoredTable},
};

/// Refuses a folder even if it holds one file, since tomorrow it may hold two.
pub fn check_one_file(inputs: &[Input], output: &Path) -> Result<(), Error> {
    let is_folder = |input: &Input| matches!(input, Input::File(path) if path.is_dir());
    if inputs.len() > 1 || inputs.iter().any(is_folder) {
        return Err(Error::Usage(format!(
            "{} can take only one Parquet file; for a folder or several files, name a folder \
             with a final /, as in --output scored/",
            output.display()
        )));
    }
    Ok(())
}

pub fn to_file(
    spec: Spec,
    path: &Path,
    if_exists: IfExists,
    solver: &Solver,
) -> Result<Summary, Error> {
    // A link goes on pointing to the output.
    let real_path = if path.is_symlink() {
        path.canonicalize().unwrap_or_else(|_| path.to_owned())
    } else {
        path.to_owned()
    };
    let target = TargetFile {
        path: real_path.clone(),
        in_folder: None,
    };
    let plan = Plan::new(spec, vec![target], if_exists)?;
    let summary = plan.run(solver, &|target, _| PartialFile::beside(target))?;
    if summary.unread_files.is_empty() {
        // An earlier release may have left JSON Lines under this name, and their record beside it.
        remove_if_present(&json_lines::resume_path(path))
            .and_then(|()| sync_folder(folder_of(&real_path)))
            .map_err(cannot("write", path.display()))?;
    }
    Ok(summary)
}

pub fn to_folder(
    spec: Spec,
    path: &Path,
    if_exists: IfExists,
    solver: &Solver,
) -> Result<Summary, Error> {
    let mut folder = OutputFolder::inspect(path, &spec.inputs, if_exists)?;
    let plan = Plan::new(spec, folder.targets().to_vec(), if_exists)?;
    folder.begin()?;
    let summary = plan.run(solver, &|target, slot| folder.partial_file(target, slot))?;
    if summary.unread_files.is_empty() {
        folder.finish()?;
    }
    Ok(summary)
}

/// What is left to do, once every input and whatever lies at its target has been inspected.
struct Plan {
    /// The parts that are still to be scored.
    parts: Parts,
    /// It starts with the parts that are kept, and those that cannot be read at all.
    summary: Summary,
}

impl Plan {
    /// Decides what to do for each input, whose scored file is at the same index of `targets`.
    fn new(spec: Spec, targets: Vec<TargetFile>, if_exists: IfExists) -> Result<Self, Error> {
        for target in &targets {
            check_target(&target.path, &spec.inputs, if_exists)?;
        }
        let mut plan = Self {
            parts: Parts::new(spec.options, spec.route),
            summary: Summary {
                files: spec.inputs.len(),
                unread_files: Vec::new(),
                grids: 0,
                bad_grids: 0,
                explanation: "the column `error` of the output says why",
            },
        };
        for (input, target) in spec.inputs.into_iter().zip(targets) {
            plan.add(input, target, if_exists)?;
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        input: JobInput,
        target: TargetFile,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let part = Part::new(&input, target, self.parts.options.format)?;
        let table = self.parts.open(&input, &part);
        let table = match table.and_then(|table| table.check().map(|()| table)) {
            Ok(table) => table,
            Err(error) => {
                // A damaged file is reported at the end, but a failure to read stops the job.
                let fault = error.downcast::<ReadError>();
                let fault = fault.map_err(cannot("read", &input.name))?;
                let file = UnreadFile::new(&input, &fault);
                self.summary.unread_files.push(file);
                return Ok(());
            }
        };
        if let Some(column) = table.clashing_column() {
            return Err(Error::Usage(format!(
                "{} already has a column `{column}`, which scoring would add; drop or rename it",
                input.name
            )));
        }
        if if_exists == IfExists::Resume
            && let Some(errors) = self.errors_if_kept(&table, &part.target)?
        {
            self.summary.grids += table.rows();
            self.summary.bad_grids += errors;
        } else {
            self.parts.push(input, part);
        }
        Ok(())
    }

    /// How many errors the `target` holds, if it is what this job would make of the table.
    fn errors_if_kept(
        &self,
        table: &UnscoredTable,
        target: &TargetFile,
    ) -> Result<Option<u64>, Error> {
        match Existing::at(&target.path)? {
            Existing::Scored(note) => {
                let is_same =
                    note.path == target.in_folder && note.origin == self.parts.origin(table)?;
                Ok(is_same.then_some(note.errors))
            }
            Existing::Foreign => Err(refusal(
                &target.path,
                "dungeon batch did not write it as scored Parquet",
            )),
            Existing::Nothing | Existing::Damaged | Existing::UnknownNote => Ok(None),
        }
    }

    fn run(self, solver: &Solver, begin: &writer::Begin<'_>) -> Result<Summary, Error> {
        let parts = Arc::new(self.parts);
        let mut progress = Progress::new(&parts.inputs);
        let (mut sender, rows) = writer::channel();
        let (solved, written) = thread::scope(|scope| {
            let writing = scope.spawn(|| writer::write_all(&parts, rows, begin));
            let solved = solver.solve(parts.clone(), 0, &mut sender, &mut progress);
            drop(sender);
            (solved, writing.join())
        });
        // If the writer failed, that is also why the solving stopped.
        let written = written.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let mut summary = self.summary;
        summary.unread_files.extend(solved?);
        summary.grids += written.rows;
        summary.bad_grids += written.errors;
        progress.finish(summary.grids, summary.bad_grids);
        Ok(summary)
    }
}

fn check_target(target: &Path, inputs: &[JobInput], if_exists: IfExists) -> Result<(), Error> {
    let name = target.display();
    match target.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(cannot("write", name)(error).into()),
        Ok(file) if !file.is_file() => Err(Error::Usage(format!(
            "cannot write {name}: it is not a plain file"
        ))),
        Ok(_) => {
            protect_path(inputs, target)?;
            match if_exists {
                IfExists::Refuse => Err(already_exists(target)),
                IfExists::Resume | IfExists::Overwrite => Ok(()),
            }
        }
    }
}
