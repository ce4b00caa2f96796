//! How a command fails: what it says, and its exit code.

use std::{
    fmt::Display,
    io::{self, BufWriter, StdoutLock, Write},
    process::ExitCode,
};

use super::blocking::Blocking;
use crate::client::{CallError, Target};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadGrid(String),
    #[error("{0}")]
    Usage(String),
    /// A batch ran to its end, but the output lacks some of an input's grids.
    #[error("{0}")]
    UnreadInput(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Server(String),
}

impl Error {
    pub fn from_client(target: &Target, error: CallError) -> Self {
        match error {
            CallError::Grid(rejection) => Self::BadGrid(rejection.message),
            CallError::Io(error) => Self::Io(error),
            error => Self::Server(format!("{}: {error}", target.name)),
        }
    }

    pub fn report(self) -> ExitCode {
        let code = match &self {
            // Whoever was reading has all that they want.
            Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => return 0.into(),
            Self::BadGrid(_) => 1,
            Self::Usage(_) | Self::UnreadInput(_) | Self::Io(_) => 2,
            Self::Server(_) => 3,
        };
        say(self);
        code.into()
    }
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn say(message: impl Display) {
    let line = format!("dungeon: {}\n", printable(&message.to_string()));
    let _ = Blocking(io::stderr()).write_all(line.as_bytes());
}

/// Text from a file, an argument or a server, with nothing left in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for letter in text.chars() {
        if letter.is_control() {
            safe.extend(letter.escape_default())
        } else {
            safe.push(letter)
        }
    }
    safe
}

/// Makes an I/O error name its file: `.map_err(cannot("read", name))`.
pub fn cannot(verb: &str, file: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {file}: {error}"))
}

pub const STDOUT: &str = "standard output";

/// Writes a command's results to standard output.
pub fn print(
    write: impl FnOnce(&mut BufWriter<Blocking<StdoutLock<'static>>>) -> io::Result<()>,
) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, Blocking(io::stdout().lock()));
    Ok(write(&mut out)
        .and_then(|()| out.flush())
        .map_err(cannot("write", STDOUT))?)
}

pub fn json_line(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
