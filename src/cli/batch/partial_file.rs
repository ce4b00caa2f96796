//! Writing a file so that it appears under its name only when it is whole.

use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use crate::formats::Stamp;

/// A hidden file that is removed unless it is published. Its name is fixed, so the next job takes
/// over what a killed one left.
pub struct PartialFile {
    pub file: File,
    path: PathBuf,
    is_published: bool,
}

impl PartialFile {
    /// Begins the file `.NAME.partial` beside `target`.
    pub fn beside(target: &Path) -> io::Result<Self> {
        let mut name = OsString::from(".");
        name.push(target.file_name().unwrap_or_default());
        name.push(".partial");
        Self::create(target.with_file_name(name))
    }

    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        // Another job may have published the file between the opening and the locking.
        let is_ours = try_lock(&file) && is_named(&file, &path)?;
        if !is_ours {
            return Err(io::Error::other("another batch is writing it"));
        }
        file.set_len(0)?;
        Ok(Self {
            file,
            path,
            is_published: false,
        })
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// Opens the file to no one who could not read the `target` that it will replace.
    pub fn take_permissions_of(&self, target: &Path) -> io::Result<()> {
        let Ok(old) = target.metadata() else {
            return Ok(());
        };
        // A file system that has no permissions may refuse to set them.
        if old.permissions() == self.file.metadata()?.permissions() {
            return Ok(());
        }
        self.file.set_permissions(old.permissions())
    }

    pub fn publish(mut self, target: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.path, target)?;
        self.is_published = true;
        Ok(())
    }
}

impl Drop for PartialFile {
    fn drop(&mut self) {
        if !self.is_published {
            // The job is already failing for a better reason.
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_named(file: &File, path: &Path) -> io::Result<bool> {
    let opened = Stamp::from(&file.metadata()?);
    let named = path.symlink_metadata();
    Ok(named.is_ok_and(|named| opened.is_same_file(Stamp::from(&named))))
}

/// False if another process holds the lock. A file system without locks can still take an output.
pub fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

pub fn folder_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|it| !it.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Makes the names in a folder outlast a power cut, where its file system can.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let cannot_sync = [ErrorKind::InvalidInput, ErrorKind::Unsupported];
    match File::open(folder)?.sync_all() {
        Err(error) if cannot_sync.contains(&error.kind()) => Ok(()),
        outcome => outcome,
    }
}

pub fn remove_if_present(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
