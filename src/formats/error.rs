//! What is wrong with an input, and where.

use std::{fmt, io};

use super::MAX_BYTES;
pub use crate::reason::Reason::{
    self, AmbiguousInput, BadCell, EmptyGrid, LimitExceeded, MalformedInput, RaggedGrid,
};

/// Why a grid could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", placed(*line, *column, message))]
pub struct ReadError {
    pub reason: Reason,
    /// The cause, without the line and column.
    pub message: String,
    /// From 1; 0 in a binary file, where the message names the place.
    pub line: u64,
    /// In characters, from 1.
    pub column: Option<u64>,
    /// How many entries before this one came from data that no checksum has confirmed.
    pub unverified: u64,
}

impl ReadError {
    pub(super) fn binary(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            line: 0,
            column: None,
            unverified: 0,
        }
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::binary(MalformedInput, message)
    }

    /// Says which part of a binary file it is about.
    pub(super) fn within(self, part: impl fmt::Display) -> Self {
        Self {
            message: format!("{part}: {}", self.message),
            ..self
        }
    }
}

/// A message, after its line and column if it has them.
pub fn placed(line: u64, column: Option<u64>, message: &str) -> String {
    match (line, column) {
        (0, _) => message.into(),
        (line, None) => format!("line {line}: {message}"),
        (line, Some(column)) => format!("line {line}, column {column}: {message}"),
    }
}

/// Lets it pass through `Read` and other code that knows only `io::Error`.
impl From<ReadError> for io::Error {
    fn from(error: ReadError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it changed while it was being read")]
pub struct Changed;

/// Blames `what` for a decoder's error, unless the decoder only passed on an error from below.
pub fn corrupt(what: &str, error: io::Error) -> io::Error {
    let is_ours = error
        .get_ref()
        .is_some_and(|it| it.is::<Changed>() || it.is::<ReadError>());
    if is_ours || error.raw_os_error().is_some() {
        return error;
    }
    let message = if error.kind() == io::ErrorKind::UnexpectedEof {
        format!("{what} is cut short")
    } else {
        // A library's message may quote the file.
        let cause: String = error
            .to_string()
            .chars()
            .filter(|c| !c.is_control())
            .take(200)
            .collect();
        format!("{what} is damaged: {cause}")
    };
    ReadError::malformed(message).into()
}

/// An error at a byte offset, so that lines and columns are counted only when one is reported.
#[derive(Debug)]
pub struct ErrorAtOffset {
    pub reason: Reason,
    pub at: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, ErrorAtOffset>;

impl ErrorAtOffset {
    pub fn new(reason: Reason, at: usize, message: impl Into<String>) -> Self {
        Self {
            reason,
            at,
            message: message.into(),
        }
    }

    pub fn malformed(at: usize, message: impl Into<String>) -> Self {
        Self::new(MalformedInput, at, message)
    }

    /// The input has two readings, and `advice` says how to choose one.
    pub fn ambiguous(at: usize, message: impl Into<String>, advice: &str) -> Self {
        Self::new(AmbiguousInput, at, message).hint(advice)
    }

    pub fn too_long(what: &str) -> Self {
        let message = format!("{what} is longer than the limit of {} MiB", MAX_BYTES >> 20);
        Self::new(LimitExceeded, 0, message)
    }

    /// `rest`, which starts at `at`, does not start with what it should.
    pub fn expected(what: &str, at: usize, rest: &[u8]) -> Self {
        let rest = &rest[..rest.len().min(256)];
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let found = if line.is_empty() {
            "nothing more".into()
        } else {
            quote(line)
        };
        Self::malformed(at, format!("expected {what}, found {found}"))
    }

    /// Adds what to do about it.
    pub fn hint(self, hint: &str) -> Self {
        Self {
            message: format!("{}; {hint}", self.message),
            ..self
        }
    }

    /// For an error in a part of a text that starts at offset `start`.
    pub fn shifted(self, start: usize) -> Self {
        Self {
            at: start + self.at,
            ..self
        }
    }

    /// For a grid that has no lines of its own.
    pub fn unplaced(self) -> ReadError {
        ReadError::binary(self.reason, self.message)
    }

    /// Finds the line and column in `text`, which begins at `start`.
    pub fn placed(self, start: Place, text: &[u8]) -> ReadError {
        let Place { line, column } = start.after(&text[..self.at.min(text.len())]);
        ReadError {
            line,
            column: Some(column),
            ..self.unplaced()
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub line: u64,
    pub column: u64,
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where `text` ends if it begins here.
    pub fn after(self, text: &[u8]) -> Self {
        let characters = |text: &[u8]| match text.is_ascii() {
            true => text.len(),
            false => text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count(),
        };
        match memchr::memrchr(b'\n', text) {
            None => Self {
                column: self.column + characters(text) as u64,
                ..self
            },
            Some(last) => Self {
                line: self.line + memchr::memchr_iter(b'\n', text).count() as u64,
                column: 1 + characters(&text[last + 1..]) as u64,
            },
        }
    }
}

/// The user's text, made short and safe to show in a terminal.
pub fn quote(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 32;
    let text = text.as_ref();
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * (SHOWN + 1))]);
    let mut quoted = String::from("`");
    let mut rest = text.chars();
    let mut invalid = false;
    for character in rest.by_ref().take(SHOWN) {
        invalid |= character == char::REPLACEMENT_CHARACTER;
        match character {
            '"' | '\'' | '\\' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    let cut = if rest.next().is_some() { "..." } else { "" };
    format!(
        "{quoted}{cut}`{}",
        if invalid { " (not valid UTF-8)" } else { "" }
    )
}
