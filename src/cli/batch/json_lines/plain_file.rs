//! Begins or resumes the lines in a plain file, and keeps the resume file in step with them.

use std::{fs::File, io, path::Path, sync::Arc};

use super::{
    LineCount, kept_lines,
    resume_file::{ResumeFile, resume_path},
};
use crate::cli::{
    batch::{
        IfExists, Spec,
        destination::already_exists,
        inputs::protect_path,
        partial_file::{PartialFile, remove_if_present, try_lock},
        resume::VERSION,
    },
    error::{Error, cannot},
};

/// Opens the file at the place to write next, and counts the lines that it keeps.
pub fn open(
    path: &Path,
    if_exists: IfExists,
    spec: &Arc<Spec>,
) -> Result<(File, LineCount), Error> {
    protect_path(&spec.inputs, path)?;
    protect_path(&spec.inputs, &resume_path(path))?;
    let record = ResumeFile::of(spec)?;
    if if_exists == IfExists::Resume && record.is_none() {
        let message = "--resume needs every input named as a file, to check that it is the same";
        return Err(Error::Usage(message.into()));
    }
    let file = open_locked(path, if_exists)?;
    let resumes = if_exists == IfExists::Resume && file.metadata()?.len() > 0;
    let kept = match &record {
        Some(record) if resumes => resume(&file, path, record, spec)?,
        _ => {
            begin(&file, path, record.as_ref())?;
            LineCount::default()
        }
    };
    Ok((file, kept))
}

fn open_locked(path: &Path, if_exists: IfExists) -> Result<File, Error> {
    let name = path.display();
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .create_new(if_exists == IfExists::Refuse)
        .open(path)
        .map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => already_exists(path),
            _ => cannot("write", &name)(error).into(),
        })?;
    if !try_lock(&file) {
        return Err(Error::Usage(format!("another batch is writing {name}")));
    }
    Ok(file)
}

/// Empties the output, and stores the `record` of the job if it can be resumed.
///
/// The record changes only while the output is empty, and an empty output is simply begun again.
/// So wherever a kill lands, no line lies beside the wrong record.
fn begin(file: &File, path: &Path, record: Option<&ResumeFile>) -> io::Result<()> {
    let record_path = resume_path(path);
    let about_record = || cannot("write", record_path.display());
    let empty_output = || {
        file.set_len(0)
            .and_then(|()| file.sync_all())
            .map_err(cannot("write", path.display()))
    };
    let Some(record) = record else {
        remove_if_present(&record_path).map_err(about_record())?;
        return empty_output();
    };
    // If the record cannot be made, that is known while the old output is still there.
    let stored = File::options().append(true).create(true).open(&record_path);
    let stored = stored.map_err(about_record())?;
    empty_output()?;
    stored
        .set_len(0)
        .and_then(|()| record.write(&stored))
        .and_then(|()| stored.sync_all())
        .map_err(about_record())
}

fn resume(
    file: &File,
    path: &Path,
    record: &ResumeFile,
    spec: &Arc<Spec>,
) -> Result<LineCount, Error> {
    let version = record.check_against_stored(path)?;
    let kept = kept_lines::keep(file, path, spec, version)?;
    if version < VERSION {
        // The kept lines now follow this release's reading, so an older one must not add to them.
        let record_path = resume_path(path);
        let upgrade = || {
            file.sync_all()?;
            let partial = PartialFile::beside(&record_path)?;
            record.write(&partial.file)?;
            partial.publish(&record_path)
        };
        upgrade().map_err(cannot("write", record_path.display()))?;
    }
    Ok(kept)
}
