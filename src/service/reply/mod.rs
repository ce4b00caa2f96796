//! Encodes replies, and makes response bodies of them.
//!
//! tonic's `EncodeBody` would keep a buffer as large as the largest reply until the call ends.

mod writer;

use std::{convert::Infallible, future::ready, panic::AssertUnwindSafe};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use tonic::body::Body;
use tracing::Span;

pub use self::writer::{FRAMING_BYTES, Writer};
use super::budget::Permit;
use crate::wire::{Error, Result, grpc};

/// The bytes keep as much of `permit` as they take, until the host has sent and dropped them.
pub fn encode(message: &impl prost::Message, permit: Permit) -> Bytes {
    permit.attach(grpc::encode(message).into())
}

pub enum Reply {
    /// The one message of the reply, behind its prefix. The status is `OK`.
    Message(Bytes),
    /// Messages, and then the status.
    Stream(Body),
}

impl Reply {
    pub fn into_response(self) -> Response<Body> {
        grpc::response(match self {
            Self::Message(message) => {
                let frames = [Frame::data(message), Frame::trailers(grpc::ok_trailers())];
                Body::new(StreamBody::new(stream::iter(
                    frames.map(Ok::<_, Infallible>),
                )))
            }
            Self::Stream(body) => body,
        })
    }
}

/// Sends messages up to the end of the stream or its first error, and then the status.
pub fn stream(messages: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Reply {
    let frames = AssertUnwindSafe(messages).catch_unwind().map(|message| {
        let message = message.unwrap_or(Err(Error::Panic));
        message.map_or_else(
            |error| Frame::trailers(grpc::trailers(error.into())),
            Frame::data,
        )
    });
    let ok = stream::once(ready(Frame::trailers(grpc::ok_trailers())));
    let (mut frames, span) = (Some(frames.chain(ok).boxed()), Span::current());
    Reply::Stream(Body::new(StreamBody::new(stream::poll_fn(
        move |context| {
            let Some(rest) = &mut frames else {
                return None.into();
            };
            let frame = std::task::ready!(span.in_scope(|| rest.poll_next_unpin(context)));
            frames.take_if(|_| frame.as_ref().is_none_or(Frame::is_trailers));
            frame.map(Ok::<_, Infallible>).into()
        },
    ))))
}
