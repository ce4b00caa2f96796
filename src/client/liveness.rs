//! Tells a slow or busy server from a frozen one, by the bytes that cross the socket.
//!
//! | What the socket sees | The server is alive | Calls make progress |
//! |---|---|---|
//! | A ping arrives, or the answer to one | yes | no |
//! | Part of any other frame arrives, such as a reply or a window update | yes | yes |
//! | A write that had to wait goes through | yes | yes |
//! | A write goes through at once, as it would to a frozen server | no | no |

use std::{
    io::{self, ErrorKind, IoSlice},
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};

use crate::wire::frames::{self, FrameCursor};

/// The longest silence before the server is pinged.
pub const PING_AFTER: Duration = Duration::from_secs(10);
/// The silence after which the connection is dropped.
pub const DEAD_AFTER: Duration = Duration::from_secs(20);

/// What is known of the other end of a connection.
pub struct Peer {
    /// Whether a socket to it has been opened.
    pub was_reached: bool,
    /// Whether a proxy has named itself in a reply. Pings then say nothing of the server behind it.
    pub is_proxy: bool,
    pub last_sign_of_life: Instant,
    pub last_progress: Instant,
    /// Why the socket failed, unless the peer only hung up. It is kept because hyper tells a call
    /// that had not yet been sent only that its connection closed.
    pub socket_error: Option<String>,
}

impl Peer {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            was_reached: false,
            is_proxy: false,
            last_sign_of_life: now,
            last_progress: now,
            socket_error: None,
        }
    }
}

/// A socket, above any TLS, that reports progress and fails once its peer seems dead.
pub struct Monitored<S> {
    socket: S,
    peer: Arc<Mutex<Peer>>,
    /// Goes off after [`DEAD_AFTER`] without a sign of life.
    dead: Pin<Box<Sleep>>,
    write_blocked: bool,
    has_read: bool,
    incoming: FrameCursor,
}

impl<S> Monitored<S> {
    pub fn new(socket: S, peer: Arc<Mutex<Peer>>) -> Self {
        peer.lock().was_reached = true;
        Self {
            socket,
            peer,
            dead: Box::pin(sleep(DEAD_AFTER)),
            write_blocked: false,
            has_read: false,
            incoming: FrameCursor::default(),
        }
    }

    fn note_life(&mut self) {
        let now = Instant::now();
        self.dead.as_mut().reset(now + DEAD_AFTER);
        self.peer.lock().last_sign_of_life = now;
    }

    fn note_progress(&mut self) {
        self.note_life();
        let mut peer = self.peer.lock();
        peer.last_progress = peer.last_sign_of_life;
    }

    fn note_error(&self, error: &io::Error) {
        let hung_up = matches!(
            error.kind(),
            ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
        );
        if !hung_up {
            self.peer.lock().socket_error = Some(error.to_string());
        }
    }

    /// What to return while the socket is not ready.
    fn poll_dead<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        ready!(self.dead.as_mut().poll(context));
        let error = io::Error::new(ErrorKind::TimedOut, "no answer to a keepalive ping");
        self.note_error(&error);
        Poll::Ready(Err(error))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Monitored<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let Poll::Ready(read) = Pin::new(&mut self.socket).poll_read(context, buffer) else {
            return self.poll_dead(context);
        };
        self.has_read = true;
        read.inspect_err(|error| self.note_error(error))?;
        let bytes = &buffer.filled()[before..];
        if has_more_than_pings(&mut self.incoming, bytes) {
            self.note_progress();
        } else {
            self.note_life();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Monitored<S> {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        let was_blocked = mem::replace(&mut self.write_blocked, written.is_pending());
        match written {
            Poll::Pending => return self.poll_dead(context),
            Poll::Ready(Ok(_)) if was_blocked => self.note_progress(),
            Poll::Ready(Err(_)) if !self.has_read => {
                // A TLS alert that came before the server hung up explains more than a broken pipe.
                ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])))?;
            }
            Poll::Ready(_) => {}
        }
        written
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(context);
        if flushed.is_pending() {
            self.poll_dead(context)
        } else {
            flushed
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.socket).poll_shutdown(context);
        if closed.is_pending() {
            self.poll_dead(context)
        } else {
            closed
        }
    }
}

/// Whether any of `bytes` belongs to a frame that is known not to be a ping.
fn has_more_than_pings(cursor: &mut FrameCursor, mut bytes: &[u8]) -> bool {
    if bytes.is_empty() {
        return false;
    }
    let is_progress = |kind: u8| kind != frames::PING;
    let mut found = cursor.unfinished().is_some_and(is_progress);
    while let Some(frame) = cursor.next(&mut bytes) {
        found |= is_progress(frame.kind);
    }
    found || cursor.unfinished().is_some_and(is_progress)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\0pingping";
    /// Its payload looks like a ping.
    const DATA: &[u8] = b"\0\0\x11\0\0\0\0\0\x01\0\0\x08\x06\0\0\0\0\0pingping";

    #[test]
    fn frames_are_told_apart_wherever_a_read_ends() {
        let bytes = [PING, DATA, PING].concat();
        let data = PING.len() + frames::HEADER_BYTES - 1..PING.len() + DATA.len();
        for size in 1..=bytes.len() {
            let mut cursor = FrameCursor::default();
            for (index, read) in bytes.chunks(size).enumerate() {
                let has_data = (index * size..).take(size).any(|at| data.contains(&at));
                assert_eq!(
                    has_more_than_pings(&mut cursor, read),
                    has_data,
                    "{index} of size {size}"
                );
            }
        }
    }

    fn pair() -> (Monitored<DuplexStream>, DuplexStream) {
        let (near, far) = duplex(100);
        (Monitored::new(near, Arc::new(Mutex::new(Peer::new()))), far)
    }

    #[tokio::test(start_paused = true)]
    async fn pings_keep_a_connection_alive_but_are_no_progress() {
        let (mut near, mut far) = pair();
        let start = Instant::now();
        for _ in 0..3 {
            sleep(PING_AFTER).await;
            far.write_all(PING).await.unwrap();
            near.read_exact(&mut [0; PING.len()]).await.unwrap();
        }
        assert_eq!(
            near.read_u8().await.unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert_eq!(start.elapsed(), 3 * PING_AFTER + DEAD_AFTER);
        let peer = near.peer.lock();
        assert_eq!(peer.last_progress, start);
        assert_eq!(peer.last_sign_of_life, start + 3 * PING_AFTER);
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_a_buffer_takes_do_not_hide_a_dead_peer() {
        let (mut near, _far) = pair();
        let start = Instant::now();
        sleep(PING_AFTER).await;
        assert_eq!(
            near.write_all(&[0; 101]).await.unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert_eq!(start.elapsed(), DEAD_AFTER);
        assert_eq!(near.peer.lock().last_progress, start);
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_reads_slowly_and_says_nothing_is_alive() {
        let (mut near, mut far) = pair();
        let start = Instant::now();
        tokio::spawn(async move {
            loop {
                sleep(PING_AFTER).await;
                far.read_exact(&mut [0; 100]).await.unwrap();
            }
        });
        near.write_all(&[0; 1000]).await.unwrap();
        assert_eq!(near.peer.lock().last_progress, start + 9 * PING_AFTER);
    }
}
