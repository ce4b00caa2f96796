//! Compressed streams, which are inflated only as fast as their grids are taken.

use std::io::{self, BufRead, BufReader, Read};
use std::{iter, mem, sync::Arc};

use flate2::bufread::GzDecoder;
use parking_lot::Mutex;

use super::error::{LimitExceeded, ReadError, corrupt};
use super::{Entries, MAX_BYTES, Stream, buffer::READ_SIZE};

/// Inflates through all the members.
pub fn gzip(stream: Stream) -> Stream {
    Box::new(Gzip(GzDecoder::new(Box::new(BufReader::with_capacity(
        READ_SIZE, stream,
    )))))
}

pub fn zstd(stream: Stream) -> io::Result<Stream> {
    let mut decoder = zstd::Decoder::with_buffer(BufReader::with_capacity(READ_SIZE, stream))?;
    // The most that `zstd --long` can ask for. Memory is taken only as the window fills.
    decoder.window_log_max(31)?;
    Ok(Box::new(decoder))
}

/// Limits what `decoder` may give between two entries. A limit on the ratio would also refuse a
/// large job of grids that are alike.
pub fn limited(
    what: &'static str,
    decoder: impl Read + Send + 'static,
    read: impl FnOnce(Stream) -> io::Result<Entries>,
) -> io::Result<Entries> {
    let data = Inflated {
        what,
        state: Arc::new(Mutex::new(State {
            decoder: Ok(Box::new(decoder)),
            since_entry: 0,
        })),
    };
    let entries = read(Box::new(BufReader::with_capacity(READ_SIZE, data.clone())));
    let entries = entries.unwrap_or_else(|error| Box::new(iter::once(Err(error))));
    Ok(Box::new((0..).zip(entries).map(move |(earlier, entry)| {
        let entry = entry.map_err(|error| data.clone().explain(error, earlier));
        data.state.lock().since_entry = 0;
        entry
    })))
}

#[derive(Clone)]
struct Inflated {
    what: &'static str,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The decoder, or how it failed.
    decoder: Result<Stream, ReadError>,
    /// The bytes that it has given since the last entry.
    since_entry: usize,
}

impl Inflated {
    /// Damaged data can inflate to anything, so no cause is named before the checksum is known.
    fn explain(mut self, error: io::Error, unverified: u64) -> io::Error {
        let Some(own) = error
            .get_ref()
            .and_then(|it| it.downcast_ref::<ReadError>())
        else {
            return error;
        };
        let cause = match io::copy(&mut self, &mut io::sink()).map_err(io::Error::downcast) {
            Ok(_) => return error,
            Err(Err(error)) => return error,
            Err(Ok(ReadError {
                reason: LimitExceeded,
                ..
            })) => own.clone(),
            Err(Ok(cause)) => cause,
        };
        let note = format!("; the answers from it are unverified (the {unverified} before this)");
        let message = cause.message + if unverified > 0 { &note } else { "" };
        ReadError {
            message,
            unverified,
            ..cause
        }
        .into()
    }
}

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let State {
            decoder,
            since_entry,
        } = &mut *self.state.lock();
        if *since_entry > MAX_BYTES {
            let what = self.what;
            let limit = MAX_BYTES >> 20;
            let message = format!("{what} inflates past the limit of {limit} MiB for one grid");
            return Err(ReadError::binary(LimitExceeded, message).into());
        }
        let count = decoder
            .as_mut()
            .map_err(|cause| cause.clone())?
            .read(buffer);
        count
            .inspect(|count| *since_entry += count)
            .or_else(|error| {
                let cause: ReadError = corrupt(self.what, error).downcast()?;
                *decoder = Err(cause.clone());
                Err(cause.into())
            })
    }
}

/// Members joined end to end. Zeros may follow the last, as `gzip` allows.
struct Gzip(GzDecoder<Box<dyn BufRead + Send>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            let rest = self.0.get_mut();
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            } else if let [] | [0, ..] = rest.fill_buf()? {
                let more = rest
                    .bytes()
                    .find(|byte| !matches!(byte, Ok(0)))
                    .transpose()?;
                return more.map_or(Ok(0), |_| Err(io::Error::other("it has a gap of zeros")));
            }
            let rest = mem::replace(rest, Box::new(io::empty()));
            self.0.reset(rest);
        }
    }
}
