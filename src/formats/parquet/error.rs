//! Faults of a Parquet file, on their way through the library and out of it.

use std::{
    cell::Cell,
    io,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use parquet::errors::{ParquetError, Result};

use crate::formats::error::{MalformedInput, ReadError, Reason, corrupt};

pub fn damaged(how: &str) -> ParquetError {
    ParquetError::General(how.into())
}

pub fn miscounted() -> ParquetError {
    damaged("a column does not have the number of rows that the footer gives")
}

/// The error for a file that may well be sound.
pub fn refused(reason: Reason, message: impl Into<String>) -> ParquetError {
    io::Error::from(ReadError::binary(reason, message)).into()
}

pub fn encrypted() -> ParquetError {
    let message = "this Parquet file is encrypted; write a copy that is not";
    refused(MalformedInput, message)
}

/// The error that the library was passing on, or else its own.
pub fn unwrapped(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => match error.downcast() {
            Ok(error) => *error,
            Err(error) => io::Error::other(error),
        },
        ParquetError::General(message) => io::Error::other(message),
        error => io::Error::other(error.to_string()),
    }
}

/// Blames the file for the library's errors. It also panics on some damaged files.
pub fn guarded<T>(read: impl FnOnce() -> Result<T>) -> io::Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(false);

    let error = match outcome {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => unwrapped(error),
        Err(_) => io::Error::other("its data does not fit its description"),
    };
    Err(corrupt("the Parquet file", error))
}
