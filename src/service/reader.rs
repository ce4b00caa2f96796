//! Reads a call's messages from any request body.
//!
//! A message's prefix gives its length, so the limit is checked and the memory is taken from the
//! budget before any of it is kept. tonic's reader can do neither in that order.

use std::{io::Read, pin::pin, sync::Arc};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::{HeaderName, Request};
use http_body_util::BodyExt;
use tokio::task::coop::consume_budget;
use tonic::body::Body;

use super::{
    Context,
    budget::{Class, Permit, UNMETERED_BYTES},
};
use crate::{
    pool::{Phase, WaitPolicy},
    wire::{Error, Limit, Result, grpc::Prefix},
};

const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");

pub struct Reader {
    /// How it waits for the memory for a message.
    pub policy: WaitPolicy,
    /// Whether the client may pause for as long as it likes between messages.
    pub may_idle: bool,
    /// A limit on the size of a message, in place of the service's own.
    pub fixed_limit: Option<(Limit, usize)>,
    context: Arc<Context>,
    gzip: bool,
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
        let (body, unread, policy) = (request.into_body(), Bytes::new(), WaitPolicy::Unary);
        Ok(Self {
            policy,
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
        if !self.fill(self.may_idle).await? {
            return Ok(None);
        }
        let Prefix { compressed, length } = Prefix::read(self.take(Prefix::BYTES).await?);
        self.context.usage.request_bytes.add(length);
        let (limit, max) = self.limit(Limit::MessageBytes);
        limit.check(length as u64, max as u64)?;
        let message = match compressed {
            0 => {
                let permit = self.acquire(length).await?;
                permit.attach(self.take(length).await?)
            }
            1 if self.gzip => Box::pin(self.compressed(length)).await?,
            _ => {
                return Err(malformed(
                    "its compressed flag does not match grpc-encoding",
                ));
            }
        };
        self.context.usage.received_bytes.add(length);
        Ok(Some(message))
    }

    /// Until it is inflated a message may be any size, so its permit is for the most that it can be.
    /// That is taken in one step: two calls that each waited for a second part could deadlock.
    async fn compressed(&mut self, length: usize) -> Result<Bytes> {
        let (limit, max) = self.limit(Limit::InflatedBytes);
        let worst = (length + max).min(self.context.budget.largest(Class::Message));
        let too_large = Error::LimitExceeded {
            limit,
            found: max as u64 + 1,
            max: max as u64,
        };
        let (compressed, permit) = if length <= UNMETERED_BYTES {
            // This much is free to hold, so the size that it claims can be tried first.
            let compressed = self.take(length).await?;
            let claimed = claimed_size(&compressed).min(max);
            let permit = self.acquire(claimed).await?;
            if let Some(message) = self.inflate(compressed.clone(), claimed, permit).await? {
                return Ok(message);
            } else if claimed == max {
                return Err(too_large);
            }
            (compressed, self.acquire(worst).await?)
        } else {
            let permit = self.acquire(worst).await?;
            (self.take(length).await?, permit)
        };
        self.inflate(compressed, max, permit)
            .await?
            .ok_or(too_large)
    }

    /// Gives up one byte past `max`.
    async fn inflate(
        &mut self,
        compressed: Bytes,
        max: usize,
        permit: Permit,
    ) -> Result<Option<Bytes>> {
        let inflating = self.context.run(max, move |_, _| {
            let (mut decoder, mut message) = (MultiGzDecoder::new(&compressed[..]), Vec::new());
            // It grows at most once, since growing by doubling would take more than the permit.
            for size in [claimed_size(&compressed).min(max), max] {
                let room = size + 1 - message.len();
                message.reserve_exact(room);
                let read = decoder.by_ref().take(room as u64).read_to_end(&mut message);
                if read.map_err(|_| malformed("it is not valid gzip"))? < room {
                    break;
                }
            }
            Ok((message.len() <= max).then(|| {
                message.shrink_to_fit();
                permit.attach(message.into())
            }))
        });
        inflating.await
    }

    fn limit(&self, ours: Limit) -> (Limit, usize) {
        self.fixed_limit
            .unwrap_or((ours, self.context.limits.max_message_bytes as usize))
    }

    fn acquire(&self, bytes: usize) -> impl Future<Output = Result<Permit>> {
        self.context.acquire(Class::Message, bytes, self.policy)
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
        let limit = self.context.stall_timeout;
        while self.unread.is_empty() {
            // An empty slice may still hold on to its buffer.
            self.unread = Bytes::new();
            let (progress, frame) = (&self.context.progress, pin!(self.body.frame()));
            let next = match may_idle {
                true => progress.wait(Phase::Reading, frame).await,
                false => progress.wait_at_most(limit, Phase::Reading, frame).await,
            };
            let Some(frame) = next? else { return Ok(false) };
            self.unread = frame
                .map_err(|_| Error::Cancelled)?
                .into_data()
                .unwrap_or_default();
            self.context.progress.record_bytes(self.unread.len());
        }
        Ok(true)
    }
}

/// gzip ends with the inflated size, which is only a hint.
fn claimed_size(compressed: &[u8]) -> usize {
    compressed
        .last_chunk()
        .map_or(0, |&size| u32::from_le_bytes(size) as usize)
}

fn malformed(cause: &'static str) -> Error {
    Error::Malformed {
        place: "message",
        cause,
    }
}
