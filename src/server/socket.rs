//! The socket that tonic serves. It can be closed from outside, and it paces a flood of small frames.

use std::{
    io::{self, IoSlice},
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{FutureExt, task::AtomicWaker};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::server::Connected;

use super::{
    connection::Connection,
    handshake::PREFACE,
    listener::BoxIo,
    small_frames::{SMALL_FRAME_BYTES, SmallFrames},
};
use crate::{
    pool::Pool,
    wire::frames::{self, FrameCursor},
};

/// How many small frames h2 may read before they are gathered from it.
const FRAMES_A_TURN: usize = 256;

/// A frame that has been arriving for this long is on a slow link, where the connection's hundred
/// streams could not all have a turn before some looked idle.
const SLOW_FRAME: Duration = Duration::from_millis(20);

/// The slowest link that a closing connection waits for, and its longest wait.
const SLOWEST_BYTES_A_SECOND: f64 = 32_000.0;
const LONGEST_DELIVERY: Duration = Duration::from_secs(20);

/// A client's GOAWAY with no error. tonic cannot be asked to close one connection, but when h2 reads
/// this it finishes the open calls, and then closes with a GOAWAY of its own. That tells the client
/// that any later call was never started, and may be sent again.
const GOAWAY: &[u8] = &[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// The acceptor's handle on a socket that tonic owns.
pub struct Control {
    must_go_away: AtomicBool,
    is_cut: AtomicBool,
    tonic: AtomicWaker,
    last_read: Mutex<Instant>,
    delivered_by: Mutex<Instant>,
}

impl Control {
    /// Closes the connection as soon as it has no open call.
    pub fn go_away(&self) {
        self.must_go_away.store(true, SeqCst);
        self.tonic.wake();
    }

    /// Makes the socket fail, which ends the connection and its calls at once.
    pub fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        self.tonic.wake();
    }

    pub fn last_read(&self) -> Instant {
        *self.last_read.lock()
    }

    /// What is written is not yet delivered. This is when even a slow peer will have it all.
    pub fn delivered_by(&self) -> Instant {
        *self.delivered_by.lock()
    }

    fn check(&self, context: &Context<'_>) -> io::Result<()> {
        self.tonic.register(context.waker());
        if self.is_cut.load(SeqCst) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(())
    }

    fn wrote(&self, bytes: usize) {
        let now = Instant::now();
        let time = Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_A_SECOND);
        let mut delivered_by = self.delivered_by.lock();
        *delivered_by = (now.max(*delivered_by) + time).min(now + LONGEST_DELIVERY);
    }
}

/// What tonic adds to each request of a connection.
pub struct ConnectInfo {
    pub connection: Arc<Connection>,
    pub small_frames: SmallFrames,
}

pub struct Socket {
    stream: BoxIo,
    /// Takes the stream when tonic is done with it.
    on_drop: Option<oneshot::Sender<BoxIo>>,
    info: Arc<ConnectInfo>,
    control: Arc<Control>,
    /// What h2 reads before any more of the stream.
    held: Bytes,
    cursor: FrameCursor,
    frame_began: Instant,
    frames_left: usize,
    gathering: Option<AbortOnDropHandle<()>>,
}

impl Socket {
    /// Wraps a stream whose preface has been read. The stream comes back when the socket is dropped.
    pub fn new(
        stream: BoxIo,
        connection: &Arc<Connection>,
        frame_memory: &Arc<Pool>,
    ) -> (Self, Arc<Control>, oneshot::Receiver<BoxIo>) {
        let now = Instant::now();
        let control = Arc::new(Control {
            must_go_away: AtomicBool::new(false),
            is_cut: AtomicBool::new(false),
            tonic: AtomicWaker::new(),
            last_read: Mutex::new(now),
            delivered_by: Mutex::new(now),
        });
        let (on_drop, dropped) = oneshot::channel();
        let socket = Self {
            stream,
            on_drop: Some(on_drop),
            info: Arc::new(ConnectInfo {
                connection: connection.clone(),
                small_frames: SmallFrames::new(connection.clone(), frame_memory.clone()),
            }),
            control: control.clone(),
            held: Bytes::from_static(PREFACE),
            cursor: FrameCursor::after(PREFACE.len()),
            frame_began: now,
            frames_left: FRAMES_A_TURN,
            gathering: None,
        };
        (socket, control, dropped)
    }

    /// Once a turn's frames are read, waits until they have been gathered. That runs as a task of
    /// its own, since hyper polls the socket again before any call has had a turn.
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.frames_left == 0 {
            let gathering = self.gathering.get_or_insert_with(|| {
                let info = self.info.clone();
                AbortOnDropHandle::new(tokio::spawn(
                    async move { info.small_frames.gather().await },
                ))
            });
            let _ = ready!(gathering.poll_unpin(context));
            self.gathering = None;
            self.frames_left = FRAMES_A_TURN;
        }
        Poll::Ready(())
    }

    /// How many of these bytes may be read before the turn's frames are used up.
    fn admit(&mut self, bytes: &[u8]) -> usize {
        let now = Instant::now();
        let mut rest = bytes;
        while self.frames_left > 0
            && let Some(frame) = self.cursor.next(&mut rest)
        {
            self.frame_began = now;
            if frame.kind == frames::DATA && frame.length < SMALL_FRAME_BYTES {
                self.frames_left -= 1;
            }
        }
        if self.cursor.unfinished() == Some(frames::DATA) && now >= self.frame_began + SLOW_FRAME {
            self.info.connection.slow_frame.lock().add(bytes.len(), now);
        }
        *self.control.last_read.lock() = now;
        let admitted = bytes.len() - rest.len();
        self.info.small_frames.record_read(admitted);
        admitted
    }
}

impl Connected for Socket {
    type ConnectInfo = Arc<ConnectInfo>;

    fn connect_info(&self) -> Arc<ConnectInfo> {
        self.info.clone()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(on_drop) = self.on_drop.take() {
            let _ = on_drop.send(mem::replace(&mut self.stream, Box::new(tokio::io::empty())));
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.control.check(context)?;
        ready!(self.poll_turn(context));
        if self.held.is_empty()
            && self.cursor.is_between_frames()
            && self.control.must_go_away.swap(false, SeqCst)
        {
            self.held = Bytes::from_static(GOAWAY);
        }

        let mut held = mem::take(&mut self.held);
        if held.is_empty() {
            let start = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let end = start + self.admit(&buffer.filled()[start..]);
            self.held = Bytes::copy_from_slice(&buffer.filled()[end..]);
            buffer.set_filled(end);
        } else {
            let length = self.admit(&held[..held.len().min(buffer.remaining())]);
            buffer.put_slice(&held[..length]);
            held.advance(length);
            // An empty slice would still hold on to its buffer.
            if !held.is_empty() {
                self.held = held;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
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
        self.control.check(context)?;
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, slices))?;
        self.control.wrote(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.control.check(context)?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.control.check(context)?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
