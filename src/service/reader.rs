//! Reads a call's messages from any request body.
//!
//! A message's prefix gives its length, so the limit is checked and the memory is taken from the
//! budget before any of it is kept. tonic's reader can do neither in that order.

use std::sync::Arc;

use bytes::Bytes;

use http::{HeaderName, Request};
use http_body_util::BodyExt;
use tokio::{task::coop::consume_budget, time::timeout};
use tonic::body::Body;

use super::{
    Context,
    budget::{Class, Permit},
    gzip,
    lease::Lease,
};
use crate::wire::{Error, Limit, Result, grpc::Prefix};

const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");

pub struct Reader {
    /// Whether more messages may follow, so that a lease is worth having.
    pub is_stream: bool,
    /// Whether the client may pause for as long as it likes between messages.
    pub may_idle: bool,
    /// A limit on the size of a message, in place of the service's own.
    pub fixed_limit: Option<(Limit, usize)>,
    context: Arc<Context>,
    pub gzip: bool,
    lease: Option<Lease>,
    body: Body,
    /// What is left of the last frame.
    unread: Bytes,
}

impl Reader {
    /// A reader with the settings for a unary call.
    pub fn new(context: Arc<Context>, request: Request<Body>) -> Result<Self> {
        let gzip = match request.headers().get(ENCODING).map(|name| name.as_bytes()) {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => return Err(Error::UnsupportedEncoding),
        };
        let (body, unread) = (request.into_body(), Bytes::new());
        Ok(Self {
            is_stream: false,
            lease: None,
            may_idle: false,
            fixed_limit: None,
            context,
            gzip,
            body,
            unread,
        })
    }

    /// The one message of a unary call.
    pub async fn only(mut self) -> Result<Bytes> {
        let malformed = |cause| Error::Malformed {
            place: "unary call",
            cause,
        };
        let message = self
            .next()
            .await?
            .ok_or_else(|| malformed("it has no message"))?;
        match self.next().await? {
            None => Ok(message),
            Some(_) => Err(malformed("it has more than one message")),
        }
    }

    /// The next message, which holds its part of the budget until it is dropped.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let context = self.context.clone();
        context
            .stop_reading
            .run_until_cancelled(self.message())
            .await
            .ok_or(Error::ShuttingDown)?
    }

    async fn message(&mut self) -> Result<Option<Bytes>> {
        // A flood of tiny messages must let the thread's other calls run.
        consume_budget().await;
        if self.lease.is_some() {
            let arriving = Box::pin(timeout(Lease::LONGEST_PAUSE, self.fill(true)));
            if arriving.await.ok().transpose()?.is_none() {
                self.lease = None;
            }
        }
        if !self.fill(self.may_idle).await? {
            return Ok(None);
        }
        let Prefix { compressed, length } = Prefix::read(self.take(Prefix::BYTES).await?);
        self.context.usage.request_bytes.add(length);
        let (limit, max) = self.limit(Limit::MessageBytes);
        limit.check(length as u64, max as u64)?;
        let is_compressed = match compressed {
            0 => false,
            1 if self.gzip => true,
            _ => {
                return Err(malformed(
                    "its compressed flag does not match grpc-encoding",
                ));
            }
        };
        let permit = self.acquire(length).await?;
        let mut message = permit.attach(self.take(length).await?);
        if is_compressed {
            let (limit, max) = self.limit(Limit::InflatedBytes);
            message = Box::pin(gzip::inflate(&self.context, message, limit, max)).await?;
        }
        self.context.usage.received_bytes.add(length);
        Ok(Some(message))
    }

    fn limit(&self, ours: Limit) -> (Limit, usize) {
        self.fixed_limit
            .unwrap_or((ours, self.context.budget.max_message_bytes))
    }

    async fn acquire(&mut self, bytes: usize) -> Result<Permit> {
        if self.is_stream {
            Lease::acquire(&mut self.lease, &self.context, bytes).await
        } else {
            self.context.acquire(Class::Message, bytes).await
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
            let next = if may_idle {
                self.body.frame().await
            } else {
                self.context
                    .unless_stalled("sent nothing", self.body.frame())
                    .await?
            };
            let Some(frame) = next else { return Ok(false) };
            self.unread = frame
                .map_err(|_| Error::Cancelled)?
                .into_data()
                .unwrap_or_default();
            self.context.activity.record_bytes(self.unread.len());
        }
        Ok(true)
    }
}

fn malformed(cause: &'static str) -> Error {
    Error::Malformed {
        place: "message",
        cause,
    }
}
