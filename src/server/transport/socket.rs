//! Watches a connection's socket for what h2 does not limit or tell.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::Instant,
};

use super::{error::TransportError, listener::Socket};
use crate::wire::frames::{self, FrameCursor};

/// h2 reads all that has arrived before any call can run, and keeps the 256 bytes that each frame
/// took until the connection ends. This is enough for the headers and message of a call on every stream.
const FRAMES_A_TURN: usize = 256;

const PREFACE_BYTES: usize = 24;

/// The slowest link that a closing connection waits for, and its longest wait.
const SLOWEST_BYTES_A_SECOND: f64 = 32_000.0;
const LONGEST_DELIVERY: Duration = Duration::from_secs(20);

pub struct Meter {
    readings: Mutex<Readings>,
}

struct Readings {
    frames_left: usize,
    last_read: Instant,
    delivered_by: Instant,
}

impl Default for Meter {
    fn default() -> Self {
        let now = Instant::now();
        let readings = Readings {
            frames_left: FRAMES_A_TURN,
            last_read: now,
            delivered_by: now,
        };
        Self {
            readings: Mutex::new(readings),
        }
    }
}
impl Meter {
    /// Runs what reads the socket. Each time that the scheduler comes back to it is a new turn.
    pub async fn with_frame_budget<F: Future>(&self, reader: F) -> F::Output {
        let mut reader = pin!(reader);
        poll_fn(|context| {
            self.readings.lock().frames_left = FRAMES_A_TURN;
            reader.as_mut().poll(context)
        })
        .await
    }

    pub fn turn_is_used_up(&self) -> bool {
        self.readings.lock().frames_left == 0
    }

    /// What is written is not yet delivered. This is when even a slow peer will have it all.
    pub fn delivered_by(&self) -> Instant {
        self.readings.lock().delivered_by
    }

    /// When the peer last showed that it is alive, or may still be reading what was sent before.
    pub fn silent_since(&self) -> Instant {
        let readings = self.readings.lock();
        readings.last_read.max(readings.delivered_by)
    }

    fn wrote(&self, bytes: usize) {
        let (now, mut readings) = (Instant::now(), self.readings.lock());
        let time = Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_A_SECOND);
        readings.delivered_by = (readings.delivered_by.max(now) + time).min(now + LONGEST_DELIVERY);
    }
}

type Report<'a> = dyn Fn(TransportError) + Sync + 'a;

pub struct Metered<'a> {
    meter: &'a Meter,
    socket: &'a mut Socket,
    /// Is told of the streams that h2 resets.
    report: &'a Report<'a>,
    received: FrameCursor,
    /// Read from the socket, and kept for a later turn.
    held: Bytes,
    sent: FrameCursor,
    /// The stream of the last headers that were sent.
    answered: u32,
}

impl<'a> Metered<'a> {
    pub fn new(socket: &'a mut Socket, meter: &'a Meter, report: &'a Report<'a>) -> Self {
        let (received, sent) = (FrameCursor::after(PREFACE_BYTES), FrameCursor::default());
        Self {
            meter,
            socket,
            report,
            received,
            held: Bytes::new(),
            sent,
            answered: 0,
        }
    }

    fn note_resets(&mut self, mut written: &[u8]) {
        while let Some(frame) = self.sent.next(&mut written) {
            if frame.kind == frames::HEADERS {
                self.answered = frame.stream;
            } else if frame.kind == frames::RST_STREAM
                && let Some(error) =
                    TransportError::of_reset(frame.word.into(), frame.stream == self.answered)
            {
                (self.report)(error);
            }
        }
    }
}

impl AsyncRead for Metered<'_> {
    /// Reads no more frames than the turn has left. With none left, it yields to the scheduler.
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self {
            meter,
            socket,
            received,
            held,
            ..
        } = self.get_mut();
        let (mut readings, start) = (meter.readings.lock(), buffer.filled().len());
        if readings.frames_left == 0 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        // Gives how many of the bytes may be read before the frames left are used up.
        let mut admit = |bytes: &[u8]| {
            let mut rest = bytes;
            while readings.frames_left > 0 && received.next(&mut rest).is_some() {
                readings.frames_left -= 1;
            }
            bytes.len() - rest.len()
        };
        if held.is_empty() {
            ready!(Pin::new(socket).poll_read(context, buffer))?;
            let end = start + admit(&buffer.filled()[start..]);
            *held = Bytes::copy_from_slice(&buffer.filled()[end..]);
            buffer.set_filled(end);
        } else {
            let length = admit(&held[..held.len().min(buffer.remaining())]);
            buffer.put_slice(&held[..length]);
            held.advance(length);
            if held.is_empty() {
                // An empty slice still holds on to its buffer.
                *held = Bytes::new();
            }
        }
        readings.last_read = Instant::now();

        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write_vectored(context, slices))?;
        slices.iter().fold(written, |left, slice| {
            self.note_resets(&slice[..left.min(slice.len())]);
            left.saturating_sub(slice.len())
        });
        self.meter.wrote(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
