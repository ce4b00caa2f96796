//! Writing results to standard output, and messages to standard error.

use std::{
    fmt::Display,
    io::{self, BufWriter, StdoutLock, Write},
};

use super::{
    blocking::Blocking,
    error::{Error, cannot},
};

/// What messages call it.
pub const STDOUT: &str = "standard output";

type Stdout = BufWriter<Blocking<StdoutLock<'static>>>;

/// Writes a command's results to standard output.
pub fn print(write: impl FnOnce(&mut Stdout) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, Blocking(io::stdout().lock()));
    write(&mut out)
        .and_then(|()| out.flush())
        .map_err(cannot("write", STDOUT))?;
    Ok(())
}

pub fn json_line(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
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
