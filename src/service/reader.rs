//! Reads a request's messages, and gives them to tonic whole.
//!
//! A message's prefix gives its length, so the limit is checked and the memory is taken from the
//! budget before any of it is kept. tonic's own reader reserves whatever length is declared, and its
//! errors carry no reason.

use std::{mem, sync::Arc};

use bytes::Bytes;
use futures_util::{future::poll_immediate, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::{task::coop::consume_budget, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};

use super::{
    Call, Shared,
    budget::{Class, Permit},
    gzip,
    lease::Lease,
};
use crate::wire::{
    Error, Limit, Result,
    grpc::{self, Prefix},
};

/// Ample for the names that a health or reflection request holds.
const MAX_STANDARD_BYTES: usize = 4 << 10;

/// What one service asks of its requests.
pub struct Rules {
    max_bytes: usize,
    /// The limit that a message is past if it is too large as it comes, and once it is inflated.
    sent_limit: Limit,
    inflated_limit: Limit,
    /// Once it is cancelled, reading fails with `SHUTTING_DOWN`.
    stop: CancellationToken,
    check: fn(&[u8]) -> Result<()>,
}

impl Rules {
    pub(super) fn of_dungeon(shared: &Shared) -> Self {
        Self {
            max_bytes: shared.budget.max_message_bytes,
            sent_limit: Limit::MessageBytes,
            inflated_limit: Limit::InflatedBytes,
            stop: shared.stop_reading.clone(),
            check: |_| Ok(()),
        }
    }

    /// For health and reflection, whose messages are all small enough to pass through tonic.
    pub fn of_standard(stop: CancellationToken, check: fn(&[u8]) -> Result<()>) -> Self {
        Self {
            max_bytes: MAX_STANDARD_BYTES,
            sent_limit: Limit::StandardMessageBytes,
            inflated_limit: Limit::StandardMessageBytes,
            stop,
            check,
        }
    }
}

pub struct Reader {
    call: Arc<Call>,
    rules: Arc<Rules>,
    is_gzip: bool,
    body: Body,
    /// What is left of the last frame.
    unread: Bytes,
    /// A call can look idle only while it waits, so its bytes are recorded then.
    bytes_since_wait: usize,
    lease: Option<Lease>,
}

impl Reader {
    pub fn new(
        call: Arc<Call>,
        rules: Arc<Rules>,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Self> {
        let is_gzip = match grpc::header(headers, "grpc-encoding").map(|name| name.as_bytes()) {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => return Err(Error::UnsupportedEncoding),
        };
        Ok(Self {
            call,
            rules,
            is_gzip,
            body,
            unread: Bytes::new(),
            bytes_since_wait: 0,
            lease: None,
        })
    }

    /// A body with one plain message in each frame.
    pub fn into_body(mut self) -> Body {
        if !self.call.method.streams_requests {
            let only = async move {
                let rules = self.rules.clone();
                let message = rules.stop.run_until_cancelled(self.only_message()).await;
                self.frame_of(message.unwrap_or(Err(Error::ShuttingDown)))
            };
            return Body::new(StreamBody::new(stream::once(only)));
        }
        let frames = stream::try_unfold(self, async |mut reader| {
            let rules = reader.rules.clone();
            let next = rules.stop.run_until_cancelled(reader.message()).await;
            match next.unwrap_or(Err(Error::ShuttingDown)).transpose() {
                Some(message) => reader.frame_of(message).map(|frame| Some((frame, reader))),
                None => Ok(None),
            }
        });
        Body::new(StreamBody::new(frames))
    }

    fn frame_of(&self, message: Result<Bytes>) -> Result<Frame<Bytes>, Status> {
        match message {
            Ok(message) => Ok(Frame::data(self.call.bypass.request_to_tonic(message))),
            Err(error) => Err(self
                .call
                .status(self.call.request_failure.get_or_init(|| error))),
        }
    }

    /// A unary call's message, which is given only once the request has ended after it.
    async fn only_message(&mut self) -> Result<Bytes> {
        let cause = match self.message().await? {
            None => "it has no message",
            Some(_) if self.fill(false).await? => "it has more than one message",
            Some(message) => return Ok(message),
        };
        Err(Error::Malformed {
            place: "unary call",
            cause,
        })
    }

    async fn message(&mut self) -> Result<Option<Bytes>> {
        // A flood of tiny messages must let the thread's other calls run.
        consume_budget().await;
        if self.lease.is_some() {
            Box::pin(self.end_lease_at_a_pause()).await?;
        }
        // A stream that is answered as it goes may pause between messages for as long as it likes.
        let may_idle = self.call.method.streams_requests && self.call.method.streams_replies;
        if !self.fill(may_idle).await? {
            return Ok(None);
        }
        let Prefix { compressed, length } = Prefix::read(self.take(Prefix::BYTES).await?);
        self.call.usage.request_bytes.add(length);
        let max = self.rules.max_bytes;
        self.rules.sent_limit.check(length as u64, max as u64)?;
        let is_compressed = match compressed {
            0 => false,
            1 if self.is_gzip => true,
            _ => {
                return Err(malformed(
                    "its compressed flag does not match grpc-encoding",
                ));
            }
        };

        let permit = self.acquire(length).await?;
        let mut message = permit.attach(self.take(length).await?);
        if is_compressed {
            self.call.usage.compressed_messages.add(1);
            let limit = self.rules.inflated_limit;
            message = Box::pin(gzip::inflate(&self.call, message, limit, max)).await?;
        }
        self.call.usage.received_bytes.add(length);
        (self.rules.check)(&message)?;
        Ok(Some(message))
    }

    async fn end_lease_at_a_pause(&mut self) -> Result<()> {
        match timeout(Lease::LONGEST_PAUSE, self.fill(true)).await {
            Ok(filled) => filled.map(drop),
            Err(_) => {
                self.lease = None;
                Ok(())
            }
        }
    }

    async fn acquire(&mut self, bytes: usize) -> Result<Permit> {
        if let Some(permit) = self.call.try_acquire(Class::Message, bytes) {
            self.lease = None;
            return Ok(permit);
        }
        if self.call.method.streams_requests {
            Box::pin(Lease::acquire(&mut self.lease, &self.call, bytes)).await
        } else {
            Box::pin(self.call.acquire(Class::Message, bytes)).await
        }
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            if !self.fill(false).await? {
                return Err(malformed("the stream ended inside it"));
            }
            let part = self.unread.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.unread.split_to(part));
        }
        Ok(bytes.into())
    }

    /// Waits until there is something unread. Returns false at the end of the stream.
    async fn fill(&mut self, may_idle: bool) -> Result<bool> {
        while self.unread.is_empty() {
            // An empty slice may still hold on to its buffer.
            self.unread = Bytes::new();
            let next = match poll_immediate(self.body.frame()).await {
                Some(next) => next,
                // Most small calls never wait, and so carry no room for it.
                None => Box::pin(self.wait_for_frame(may_idle)).await?,
            };
            let Some(frame) = next else { return Ok(false) };
            let frame = frame.map_err(|_| Error::Cancelled)?;
            self.unread = frame.into_data().unwrap_or_default();
            self.bytes_since_wait += self.unread.len();
        }
        Ok(true)
    }

    async fn wait_for_frame(
        &mut self,
        may_idle: bool,
    ) -> Result<Option<Result<Frame<Bytes>, Status>>> {
        self.call
            .activity
            .record_bytes(mem::take(&mut self.bytes_since_wait));
        if may_idle {
            return Ok(self.body.frame().await);
        }
        self.call
            .unless_stalled("sent nothing", self.body.frame())
            .await
    }
}

fn malformed(cause: &'static str) -> Error {
    Error::Malformed {
        place: "message",
        cause,
    }
}
