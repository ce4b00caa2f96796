//! A folder of scored files. While it holds `_SUCCESS`, they are exactly those of one job's inputs.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::{self, File},
    io,
    path::{self, Path, PathBuf},
};

use walkdir::WalkDir;

use super::{
    part::{TargetFile, looks_like_parquet},
    provenance::Existing,
    writer::SLOTS,
};
use crate::cli::{
    batch::{
        IfExists, JobInput,
        destination::already_exists,
        input_folder::{is_hidden, is_marker, unreadable},
        partial_file::{PartialFile, folder_of, remove_if_present, sync_folder, try_lock},
    },
    error::{Error, cannot},
    input::Input,
};

const SUCCESS: &str = "_SUCCESS";

pub struct OutputFolder<'a> {
    root: &'a Path,
    /// The scored file of each input.
    targets: Vec<TargetFile>,
    /// The scored files whose inputs have gone.
    stale: Vec<PathBuf>,
    /// The folder itself, held open to keep other jobs out.
    lock: Option<File>,
}

impl<'a> OutputFolder<'a> {
    /// Checks that the job may take the folder, and changes nothing.
    pub fn inspect(
        root: &'a Path,
        inputs: &[JobInput],
        if_exists: IfExists,
    ) -> Result<Self, Error> {
        let mut folder = Self {
            root,
            targets: targets(root, inputs)?,
            stale: Vec::new(),
            lock: None,
        };
        if root.exists() {
            folder.lock()?;
            folder.stale = folder.find_stale(if_exists)?;
            if if_exists == IfExists::Resume {
                folder.check_inputs_have_gone(inputs)?;
            }
        }
        Ok(folder)
    }

    pub fn targets(&self) -> &[TargetFile] {
        &self.targets
    }

    fn lock(&mut self) -> Result<(), Error> {
        let name = self.root.display();
        let folder = File::open(self.root).map_err(cannot("write", &name))?;
        if !try_lock(&folder) {
            return Err(Error::Usage(format!("another batch is writing {name}")));
        }
        self.lock = Some(folder);
        Ok(())
    }

    /// Finds the files that were scored into this folder from inputs that the job no longer has.
    /// Other Parquet is refused, since it may neither be removed nor pass for part of the output.
    fn find_stale(&self, if_exists: IfExists) -> Result<Vec<PathBuf>, Error> {
        let targets: HashSet<&Path> = self.targets.iter().map(|it| it.path.as_path()).collect();
        let walk = WalkDir::new(self.root).into_iter();
        let visible = walk.filter_entry(|it| it.depth() == 0 || !is_hidden(it.file_name()));
        let mut stale = Vec::new();
        for entry in visible {
            let entry = entry.map_err(|error| unreadable(self.root, error))?;
            let path = entry.path();
            if !path.is_file() {
                continue;
            }
            if if_exists == IfExists::Refuse {
                return Err(already_exists(self.root));
            }
            let is_other = !targets.contains(path) && !is_marker(entry.file_name());
            if is_other && looks_like_parquet(path).map_err(cannot("read", path.display()))? {
                if !was_scored_into(path, entry.relative_path())? {
                    return Err(Error::Usage(format!(
                        "{} was not scored into this folder, but would be read as part of it; \
                         move it, or write to another folder",
                        path.display()
                    )));
                }
                stale.push(entry.into_path());
            }
        }
        Ok(stale)
    }

    /// Whoever resumes with one file or partition of a dataset does not mean to delete the rest.
    /// That dataset's folder is one of those above the inputs.
    fn check_inputs_have_gone(&self, inputs: &[JobInput]) -> Result<(), Error> {
        let mut folders = BTreeSet::new();
        for input in inputs {
            if let Input::File(file) = &input.input {
                let file = path::absolute(file)?;
                let place = input.path_in_folder.as_ref();
                let depth = place.map_or(1, |place| place.components().count());
                folders.extend(file.ancestors().skip(depth).map(Path::to_owned));
            }
        }
        for scored in &self.stale {
            let place = scored.strip_prefix(self.root).unwrap_or(scored);
            let mut sources = folders.iter().map(|folder| folder.join(place));
            if let Some(source) = sources.find(|source| source.is_file()) {
                return Err(Error::Usage(format!(
                    "{} is not among the inputs, so {} would be deleted; give the job the whole \
                     dataset, or delete that scored file yourself",
                    source.display(),
                    scored.display()
                )));
            }
        }
        Ok(())
    }

    /// Takes the folder, which no longer counts as whole.
    pub fn begin(&mut self) -> Result<(), Error> {
        fs::create_dir_all(self.root).map_err(cannot("write", self.root.display()))?;
        if self.lock.is_none() {
            self.lock()?;
        }
        remove_if_present(&self.root.join(SUCCESS))
            .and_then(|()| sync_folder(self.root))
            .map_err(cannot("write", self.root.display()))?;
        Ok(())
    }

    pub fn partial_file(&self, target: &Path, slot: usize) -> io::Result<PartialFile> {
        fs::create_dir_all(folder_of(target))?;
        PartialFile::create(self.partial_path(slot))
    }

    /// The names are few and fixed, so that what a killed job has left is easy to find.
    fn partial_path(&self, slot: usize) -> PathBuf {
        self.root.join(format!(".partial-{slot}"))
    }

    /// Removes the stale files, and marks the folder as whole.
    pub fn finish(self) -> io::Result<()> {
        for file in &self.stale {
            remove_if_present(file).map_err(cannot("remove", file.display()))?;
            for folder in self.folders_above(file) {
                // Only an empty folder goes, such as the partition of a day that has gone.
                let _ = fs::remove_dir(folder);
            }
        }
        self.mark_as_whole()
            .map_err(cannot("write", self.root.display()))
    }

    /// All that the mark vouches for must be on disk before it.
    fn mark_as_whole(&self) -> io::Result<()> {
        let changed = self.targets.iter().map(|it| &it.path).chain(&self.stale);
        let folders: BTreeSet<_> = changed.flat_map(|it| self.folders_above(it)).collect();
        for folder in folders.into_iter().filter(|folder| folder.exists()) {
            sync_folder(folder)?;
        }
        for slot in 0..SLOTS {
            remove_if_present(&self.partial_path(slot))?;
        }
        sync_folder(self.root)?;
        File::create(self.root.join(SUCCESS))?;
        sync_folder(self.root)
    }

    /// The folders between a file and the root, deepest first.
    fn folders_above<'p>(&self, file: &'p Path) -> impl Iterator<Item = &'p Path> {
        let folders = file.ancestors().skip(1);
        folders.take_while(|&folder| folder != self.root)
    }
}

/// Whether a file is at the `place` in its folder for which it was written. The output of another
/// job, such as one that wrote to a folder inside this one, is not.
fn was_scored_into(file: &Path, place: &Path) -> io::Result<bool> {
    Ok(match Existing::at(file)? {
        Existing::Scored(note) => note.path.is_some_and(|it| it == place.to_string_lossy()),
        _ => false,
    })
}

/// A file of an input folder keeps its path within it, and a file that was named keeps its name.
/// A pipe has neither.
fn place_in_output(input: &JobInput) -> Option<&Path> {
    if let Some(path) = &input.path_in_folder {
        return Some(path);
    }
    match &input.input {
        Input::File(path) if input.stamp.is_some() => path.file_name().map(Path::new),
        _ => None,
    }
}

fn targets(root: &Path, inputs: &[JobInput]) -> Result<Vec<TargetFile>, Error> {
    let mut sources: HashMap<&Path, &str> = HashMap::new();
    let mut targets = Vec::new();
    for input in inputs {
        let name = &input.name;
        let Some(place) = place_in_output(input) else {
            return Err(Error::Usage(format!(
                "{name} has no name to give its scored file; use --output scored.parquet"
            )));
        };
        let target = root.join(place);
        if let Some(other) = sources.insert(place, name) {
            return Err(Error::Usage(format!(
                "{other} and {name} would both be written to {}; name a folder that holds both",
                target.display()
            )));
        }
        targets.push(TargetFile {
            path: target,
            in_folder: Some(place.to_string_lossy().into_owned()),
        });
    }
    Ok(targets)
}
