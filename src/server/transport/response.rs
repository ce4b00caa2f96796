//! Writes a response at the pace of its client.
//!
//! h2 is given only what the client's window has room for. The rest stays here, where it is
//! freed as soon as the call is cancelled, late or stalled.

use std::{collections::VecDeque, future::poll_fn, mem, pin::pin, task::Poll};

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use h2::{SendStream, server::SendResponse};
use http::{HeaderMap, Response, header::CONTENT_LENGTH};
use http_body_util::BodyExt;
use tokio::sync::watch;
use tonic::{Status, body::Body};

use crate::{
    pool::Phase,
    service::Context,
    wire::{
        Error, Result,
        grpc::{self, Prefix},
    },
};

/// The most of one response that h2 holds at a time.
pub const SEND_BUFFER_BYTES: usize = 64 << 10;

/// h2 spends about 256 bytes on each piece that it holds, however small, so it gets only this many.
const MAX_PIECES: usize = 4;

/// How far any response may run ahead of its reader.
const SMALL_BACKLOG: usize = 32 << 10;

/// How far it may while memory is plentiful. This lets a client send some 200,000 items of a batch
/// before it reads any result.
const LARGE_BACKLOG: usize = 4 << 20;

pub struct Responder {
    respond: SendResponse<Bytes>,
    /// Present once the response headers are sent.
    sender: Option<Sender>,
}

impl Responder {
    /// A response this short takes no more memory in h2 than its headers do.
    pub const SHORT_BYTES: usize = 512;

    pub fn new(respond: SendResponse<Bytes>) -> Self {
        Self {
            respond,
            sender: None,
        }
    }

    /// Waits for a reply, unless the client cancels the call meanwhile.
    pub async fn unless_reset<F: Future + Unpin>(&mut self, mut reply: F) -> Result<F::Output> {
        poll_fn(|context| match reply.poll_unpin(context) {
            Poll::Pending => self
                .respond
                .poll_reset(context)
                .map(|_| Err(Error::Cancelled)),
            ready => ready.map(Ok),
        })
        .await
    }

    /// Like [`send`](Self::send), for a message that is too short to wait for the client's window.
    pub fn send_short(&mut self, message: Bytes) -> Result<HeaderMap> {
        let sender = self.start(grpc::response(()))?;
        sender.push(message);
        sender
            .send(sender.latest.len())
            .map_err(|_| Error::Cancelled)?;
        Ok(grpc::ok_trailers())
    }

    /// Sends all of a response but its trailers, which it returns. `spare` is asked for a permit to
    /// hold so many bytes of it for a slow reader.
    pub async fn send<P>(
        &mut self,
        response: Response<Body>,
        context: &Context,
        spare: impl Fn(usize) -> Option<P>,
    ) -> Result<HeaderMap> {
        let (head, mut body) = response.into_parts();
        if head.headers.contains_key(Status::GRPC_STATUS) {
            return Ok(head.headers);
        }
        let progress = &context.activity;
        let sender = self.start(Response::from_parts(head, ()))?;

        let (mut trailers, mut permit) = (None, None);
        loop {
            let unsent = sender.unsent().remaining();
            if unsent == 0 {
                permit = None;
                if let Some(trailers) = trailers {
                    return Ok(trailers);
                }
            } else if unsent > SMALL_BACKLOG && permit.is_none() {
                // Twice the backlog, since its buffer grows by doubling.
                permit = spare(2 * LARGE_BACKLOG);
            }
            let backlog = if permit.is_some() {
                LARGE_BACKLOG
            } else {
                SMALL_BACKLOG
            };
            let is_last = trailers.is_some();
            let step = pin!(async {
                tokio::select! {
                    biased;
                    sent = sender.send_some() => {
                        progress.record_bytes(sent.ok_or(Error::Cancelled)?);
                    }
                    frame = body.frame(), if trailers.is_none() && unsent <= backlog => {
                        // A body that ends without trailers may have been cut short.
                        match frame.ok_or(Error::Panic)?.map(|frame| frame.into_data()) {
                            Ok(Ok(data)) => sender.push(data),
                            Ok(Err(frame)) => trailers = frame.into_trailers().ok(),
                            Err(status) => trailers = Some(grpc::trailers(status)),
                        }
                    }
                }
                Ok::<_, Error>(())
            });
            if unsent == 0 {
                step.await?;
            } else {
                let _unread = (unsent > backlog || is_last).then(|| progress.enter(Phase::Unread));
                context.unless_stalled("read nothing", step).await??;
            }
        }
    }

    fn start(&mut self, headers: Response<()>) -> Result<&mut Sender> {
        let stream = self
            .respond
            .send_response(headers, false)
            .map_err(|_| Error::Cancelled)?;
        Ok(self.sender.insert(Sender::new(stream)))
    }

    /// Ends the call, and drops whatever is unsent. A client that has gone is not told.
    pub fn finish(&mut self, mut trailers: HeaderMap) {
        if let Some(sender) = &mut self.sender {
            return sender.finish(trailers);
        }
        // tonic's router counts the empty body of a refusal.
        trailers.remove(CONTENT_LENGTH);
        let _ = self
            .respond
            .send_response(grpc::trailers_only(trailers), true);
    }

    pub fn message_bytes(&self) -> u64 {
        self.sender
            .as_ref()
            .map_or(0, |sender| sender.message_bytes as u64)
    }

    /// Resets the stream if more of a message is unsent than [`finish`](Self::finish) would send.
    pub fn reset_if_cut_short(&mut self) {
        if self
            .sender
            .as_ref()
            .is_some_and(|sender| sender.message_left > SEND_BUFFER_BYTES)
        {
            self.reset();
        }
    }

    /// Whether h2 may be left holding enough of the response to matter.
    pub fn may_hold_memory(&self) -> bool {
        self.sender
            .as_ref()
            .is_some_and(|it| it.sent + it.message_left > Responder::SHORT_BYTES)
    }

    /// Waits until h2 has written or dropped all that it was given.
    pub async fn flushed(&self) {
        if let Some(Sender {
            pieces: Some(pieces),
            ..
        }) = &self.sender
        {
            pieces.closed().await;
        }
    }

    /// Makes h2 drop all that it still holds.
    pub fn reset(&mut self) {
        self.respond.send_reset(h2::Reason::CANCEL);
    }
}

struct Sender {
    stream: SendStream<Bytes>,
    /// The unsent bytes of earlier frames, copied so that small frames take no more than their size.
    backlog: VecDeque<u8>,
    /// The unsent bytes of the latest frame.
    latest: Bytes,
    /// The unsent bytes of a message that is partly sent.
    message_left: usize,
    /// The lengths of the messages that are sent or partly sent.
    message_bytes: usize,
    sent: usize,
    /// Has a receiver for each piece that h2 holds, but for a short first one.
    pieces: Option<watch::Sender<()>>,
}

impl Sender {
    fn new(stream: SendStream<Bytes>) -> Self {
        let (backlog, latest, pieces) = Default::default();
        Self {
            stream,
            backlog,
            latest,
            message_left: 0,
            message_bytes: 0,
            sent: 0,
            pieces,
        }
    }

    fn push(&mut self, frame: Bytes) {
        self.backlog
            .extend(mem::replace(&mut self.latest, frame).as_ref());
    }

    fn unsent(&self) -> impl Buf {
        let (front, back) = self.backlog.as_slices();
        front.chain(back).chain(&self.latest[..])
    }

    /// Returns how many bytes it has sent, or `None` when the client has gone.
    async fn send_some(&mut self) -> Option<usize> {
        let unsent = self.unsent().remaining();
        if unsent == 0 {
            return poll_fn(|context| self.stream.poll_reset(context).map(|_| None)).await;
        }
        if let Some(pieces) = self
            .pieces
            .as_ref()
            .filter(|it| it.receiver_count() >= MAX_PIECES)
        {
            pieces.closed().await;
        }
        self.stream.reserve_capacity(unsent.min(SEND_BUFFER_BYTES));
        while self.stream.capacity() == 0 {
            poll_fn(|context| self.stream.poll_capacity(context))
                .await?
                .ok()?;
        }
        let length = self.stream.capacity().min(unsent);
        self.send(length).ok().map(|()| length)
    }

    fn send(&mut self, length: usize) -> Result<(), h2::Error> {
        while self.message_left < length {
            let mut next = self.unsent();
            next.advance(self.message_left);
            let Prefix { length, .. } = Prefix::read(next);
            self.message_left += Prefix::BYTES + length;
            self.message_bytes += length;
        }
        self.message_left -= length;
        self.sent += length;
        // A copy, so that h2 never keeps a large buffer alive for a small part of it.
        let mut piece = vec![0; length];
        (&mut self.backlog)
            .chain(&mut self.latest)
            .copy_to_slice(&mut piece);
        // Empty buffers still hold their memory.
        if self.backlog.is_empty() {
            self.backlog = VecDeque::new();
        }
        if self.latest.is_empty() {
            self.latest = Bytes::new();
        }
        let piece = match self.sent == length && length <= Responder::SHORT_BYTES {
            true => piece.into(),
            false => grpc::guarded(
                piece.into(),
                self.pieces.get_or_insert_default().subscribe(),
            ),
        };
        self.stream.send_data(piece, false)
    }

    fn finish(&mut self, trailers: HeaderMap) {
        // Clients report a message cut short in place of the status behind it.
        if (1..=SEND_BUFFER_BYTES).contains(&self.message_left) {
            let _ = self.send(self.message_left);
        }
        (self.backlog, self.latest) = Default::default();
        let _ = self.stream.send_trailers(trailers);
    }
}
