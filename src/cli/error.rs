//! How a command fails: what it says, and its exit code.

use std::{fmt::Display, io, process::ExitCode};

use super::console::say;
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

/// Makes an I/O error name its file: `.map_err(cannot("read", name))`.
pub fn cannot(verb: &str, file: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {file}: {error}"))
}
