//! What `--resume` relies on, whichever kind of output it finds.
//!
//! The stored formats are in docs/reference/batch-output.md. Every later release must read them.

use std::{
    io::{self, Read},
    path::Path,
};

use xxhash_rust::xxh3::Xxh3Default;

use crate::cli::error::Error;

/// Raise it whenever an input comes to be read differently, as well as for new fields.
pub const VERSION: u64 = 4;

/// The hash of an input's content, as `xxhsum -H2` prints it.
pub fn hash(mut content: impl Read) -> io::Result<String> {
    let mut hash = Xxh3Default::new();
    let mut chunk = [0; 64 << 10];
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(format!("{:032x}", hash.digest128())),
            length => hash.update(&chunk[..length]),
        }
    }
}

pub fn refusal(output: &Path, why: &str) -> Error {
    Error::Usage(format!(
        "cannot resume {}: {why}; --overwrite starts again",
        output.display()
    ))
}
