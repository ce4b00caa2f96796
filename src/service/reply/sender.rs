//! Sends a long reply or a stream, from a task of its own.
//!
//! hyper stops polling a body while the client's window is shut, so a body could neither keep a
//! deadline nor free its memory. This task owns the real body, and gives hyper one small piece of it
//! at a time. When the task ends the call, that piece is all that is left.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::{
    sync::{SemaphorePermit, mpsc, watch},
    time::timeout,
};
use tonic::{Status, body::Body};
use tracing::Instrument;

use super::{Part, backlog::Backlog, next_part};
use crate::{
    pool::Phase,
    service::{Call, deadline::Deadline},
    wire::{Error, Result, grpc},
};

/// A client that reads steadily takes a piece before it counts as idle. It is no power of two, so
/// that a window seldom shuts just between two pieces, when hyper would be deaf to a reset.
const PIECE_BYTES: usize = 16_001;

/// hyper drops the piece of a stream that is reset well within this time, unless it is deaf.
const TIME_TO_RESET: Duration = Duration::from_secs(2);

/// Gives the body for hyper. `first` is a part that has already been taken from `body`.
pub fn spawn(call: Arc<Call>, deadline: Deadline, first: Option<Part>, body: Body) -> Body {
    let (frames, mut receiver) = mpsc::unbounded_channel();
    let sending = async move {
        let sender = Sender {
            call: &call,
            frames,
            pieces: watch::Sender::new(()),
        };
        sender.run(deadline, first, body).await;
    };
    tokio::spawn(sending.in_current_span());
    Body::new(StreamBody::new(stream::poll_fn(move |context| {
        receiver.poll_recv(context)
    })))
}

struct Sender<'a> {
    call: &'a Call,
    frames: mpsc::UnboundedSender<Result<Frame<Bytes>, Status>>,
    /// Has a receiver for each piece that hyper has yet to write or drop.
    pieces: watch::Sender<()>,
}

impl Sender<'_> {
    async fn run(&self, deadline: Deadline, first: Option<Part>, body: Body) {
        let mut backlog = Backlog::default();
        let outcome = {
            let sending = pin!(async {
                let trailers = self.send_messages(first, body, &mut backlog).await?;
                Ok((trailers, self.leave_or_flush().await?))
            });
            tokio::select! {
                biased;
                outcome = self.call.supervise(&deadline, sending) => outcome,
                () = self.frames.closed() => Err(Error::Cancelled),
            }
        };
        match outcome {
            Ok((trailers, _leftover)) => {
                self.call.finish(&trailers);
                self.send(Frame::trailers(trailers));
                self.pieces.closed().await;
            }
            Err(error) => self.abort(error, backlog.into_rest_of_message()).await,
        }
    }

    /// Hands all the messages to hyper, and gives the trailers.
    async fn send_messages(
        &self,
        mut part: Option<Part>,
        mut body: Body,
        backlog: &mut Backlog,
    ) -> Result<HeaderMap> {
        let call = self.call;
        let mut trailers = None;
        loop {
            match part.take() {
                Some(Part::Message(message)) => backlog.push(message, call),
                Some(Part::Status(status)) => trailers = Some(status),
                None => {}
            }
            if !backlog.is_empty() && self.pieces.is_closed() {
                self.send_piece(backlog.take_piece(PIECE_BYTES, call));
            }
            if backlog.is_empty() {
                match trailers {
                    Some(trailers) => return Ok(trailers),
                    None => part = Some(next_part(call, &mut body).await),
                }
            } else if backlog.is_full() || trailers.is_some() {
                self.flush().await?;
            } else {
                let either = pin!(async {
                    tokio::select! {
                        biased;
                        part = next_part(call, &mut body) => Some(part),
                        () = self.pieces.closed() => None,
                    }
                });
                part = call.unless_stalled("read nothing", either).await?;
            }
        }
    }

    /// Waits until the client has taken all that hyper was given.
    async fn flush(&self) -> Result<()> {
        let _unread = self.call.activity.enter(Phase::Unread);
        self.call
            .unless_stalled("read nothing", pin!(self.pieces.closed()))
            .await
    }

    /// A call may end before its last piece is read, so that the status follows without a delay. Only
    /// so many may, since that memory then belongs to no call.
    async fn leave_or_flush(&self) -> Result<Option<SemaphorePermit<'_>>> {
        let leftover = self.call.leftovers.try_acquire().ok();
        if leftover.is_none() {
            self.flush().await?;
        }
        Ok(leftover)
    }

    /// Ends a call before its reply is over. `rest` would bring it to the end of a message.
    async fn abort(&self, error: Error, rest: Option<Bytes>) {
        let trailers = grpc::trailers(self.call.status(&error));
        self.call.finish(&trailers);
        let leftover = self.call.leftovers.try_acquire();
        let leaves_nothing = self.pieces.is_closed() && rest.as_ref().is_none_or(Bytes::is_empty);
        // gRPC asks for a reset when a deadline cuts a message short.
        let must_reset = rest.is_none() && matches!(error, Error::DeadlineExceeded(_));
        if must_reset || (leftover.is_err() && !leaves_nothing) {
            self.reset();
        } else {
            self.send_piece(rest.unwrap_or_default());
            self.send(Frame::trailers(trailers));
        }
        if leftover.is_err() && timeout(TIME_TO_RESET, self.pieces.closed()).await.is_err() {
            self.call.note_stuck_reply();
        }
        self.pieces.closed().await;
    }

    fn send_piece(&self, piece: Bytes) {
        if !piece.is_empty() {
            self.call.activity.record_bytes(piece.len());
            self.send(Frame::data(grpc::guarded(piece, self.pieces.subscribe())));
        }
    }

    /// A client that has gone is not told.
    fn send(&self, frame: Frame<Bytes>) {
        let _ = self.frames.send(Ok(frame));
    }

    /// hyper resets the stream of a body that fails, with the code that it finds in the error.
    fn reset(&self) {
        let mut failure = Status::cancelled("the reply was cut short");
        failure.set_source(Arc::new(h2::Error::from(h2::Reason::CANCEL)));
        let _ = self.frames.send(Err(failure));
    }
}
