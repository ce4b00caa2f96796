//! Flag values that both programs read the same way.

use std::{env, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::error::{ContextKind, ErrorKind};

/// Longer than any real wait, and short enough that sums of it fit a clock.
pub const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);

/// A duration such as `500ms` or `2h`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= YEAR => Ok(duration),
        Ok(_) => Err("expected at most a year"),
        Err(_) => Err("expected a time with its unit, such as 500ms, 30s or 2h"),
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or("expected more than 0s")
}

/// A size such as `65536` or `64KiB`, which must lie from `MIN` to `MAX`.
pub fn size<const MIN: u64, const MAX: u64>(text: &str) -> Result<ByteSize, String> {
    let size = text
        .parse::<ByteSize>()
        .map_err(|_| "expected a size such as 65536 or 64KiB")?;
    (MIN..=MAX)
        .contains(&size.0)
        .then_some(size)
        .ok_or(format!("expected {MIN} to {MAX} bytes"))
}

/// The path in `unix:PATH` or `unix://PATH`, or `None` for an address of another kind.
pub fn unix_path(address: &str) -> Option<Result<PathBuf, &'static str>> {
    let path = address.strip_prefix("unix:")?;
    Some(match path.strip_prefix("//").unwrap_or(path) {
        "" => Err("expected unix:PATH, and found no path"),
        path => Ok(path.into()),
    })
}

/// Reads the command line. clap blames a flag for a bad value even if a variable gave it, so this
/// names the variable.
pub fn command_line<T: clap::Parser>() -> Result<T, clap::Error> {
    T::try_parse().map_err(|error| {
        let flag = error
            .get(ContextKind::InvalidArg)
            .map(ToString::to_string)
            .unwrap_or_default();
        let long = flag.split(' ').next().unwrap_or_default();
        let name = format!(
            "DUNGEON_{}",
            long.trim_start_matches('-')
                .to_uppercase()
                .replace('-', "_")
        );
        let was_passed =
            env::args_os().any(|it| it.to_string_lossy().split('=').next() == Some(long));
        let is_about_a_value = matches!(
            error.kind(),
            ErrorKind::InvalidValue | ErrorKind::ValueValidation
        );
        let message = match env::var_os(&name).filter(|_| is_about_a_value && !was_passed) {
            None => return error,
            Some(value) if value.is_empty() => {
                format!("{name} is empty; give it a value or unset it\n")
            }
            Some(_) => error
                .to_string()
                .replacen("error: ", "", 1)
                .replace(&format!("'{flag}'"), &name),
        };
        clap::Error::raw(error.kind(), message)
    })
}
