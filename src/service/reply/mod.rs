//! Encodes replies, and sends them at the pace of their client.

mod backlog;
mod sender;
mod writer;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::body::Body;

pub use self::writer::{FRAMING_BYTES, Writer};
use super::{Call, budget::Permit, deadline::Deadline};
use crate::wire::{
    Error,
    grpc::{self, Prefix},
};

/// A reply this short takes no more memory in the host than its headers do.
const SHORT_BYTES: usize = 512;

/// The bytes keep as much of `permit` as they take, until they are dropped.
pub fn encode(message: &impl prost::Message, permit: Permit) -> Bytes {
    permit.attach(grpc::encode(message).into())
}

/// Turns the generated server's response into the one that the host sends.
pub async fn send(
    call: &Arc<Call>,
    deadline: Deadline,
    response: Response<Body>,
) -> Response<Body> {
    let (head, mut body) = response.into_parts();
    if grpc::header(&head.headers, "grpc-status").is_some() {
        if let Some(failure) = call.request_failure.get() {
            return call.refuse(failure.clone());
        }
        call.finish(&head.headers);
        return Response::from_parts(head, Body::empty());
    }
    let mut first = None;
    if !call.method.streams_replies {
        // tonic has the one message ready.
        match next_part(call, &mut body).await {
            Part::Message(message) if message.len() <= SHORT_BYTES => {
                return Response::from_parts(head, short(call, message));
            }
            part => first = Some(part),
        }
    }
    Response::from_parts(head, sender::spawn(call.clone(), deadline, first, body))
}

fn short(call: &Call, message: Bytes) -> Body {
    let trailers = grpc::ok_trailers();
    call.finish(&trailers);
    let frames = [Frame::data(message), Frame::trailers(trailers)];
    Body::new(StreamBody::new(stream::iter(
        frames.map(Ok::<_, Infallible>),
    )))
}

enum Part {
    /// One message or more, each behind its prefix.
    Message(Bytes),
    Status(HeaderMap),
}

async fn next_part(call: &Call, body: &mut Body) -> Part {
    let status = match body.frame().await.map(|frame| frame.map(Frame::into_data)) {
        Some(Ok(Ok(frame))) => {
            let message = call.bypass.reply_from_tonic(frame);
            call.usage
                .reply_bytes
                .add(message.len().saturating_sub(Prefix::BYTES));
            return Part::Message(message);
        }
        Some(Ok(Err(frame))) => {
            let trailers = frame.into_trailers().unwrap_or_default();
            match call.request_failure.get() {
                // tonic-reflection ends a call OK when its request fails.
                Some(failure) if grpc::is_ok(&trailers) => call.status(failure),
                _ => return Part::Status(trailers),
            }
        }
        Some(Err(status)) => status,
        // A body that ends without trailers may have been cut short.
        None => call.status(&Error::Panic),
    };
    Part::Status(grpc::trailers(status))
}
