//! How encoded messages pass between the layer and the methods.
//!
//! tonic copies each message into a buffer, which grows to the largest one and stays that size until
//! the call ends. No budget could take that memory back from an idle stream. So only small messages
//! pass through tonic. A large one waits in the call's [`Bypass`], while an empty message takes its
//! turn in tonic.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use tonic::{
    Request, Status, Streaming,
    codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::Call;
use crate::wire::{
    Error, Result,
    grpc::{self, Prefix},
};

/// The largest message that passes through tonic's buffers.
const SMALL_BYTES: usize = 4 << 10;

/// Holds a large message in each direction. One place is enough, since tonic asks for a message only
/// when it has passed on the one before.
#[derive(Default)]
pub struct Bypass {
    request: Mutex<Option<Bytes>>,
    reply: Mutex<Option<Bytes>>,
}

impl Bypass {
    /// Gives the frame that tonic should read for this message.
    pub fn request_to_tonic(&self, message: Bytes) -> Bytes {
        if message.len() <= SMALL_BYTES {
            return grpc::with_prefix(&message).into();
        }
        *self.request.lock() = Some(message);
        Bytes::from_static(&[0; Prefix::BYTES])
    }

    fn request_from_tonic(&self, message: Bytes) -> Bytes {
        self.request.lock().take().unwrap_or(message)
    }

    /// `framed` is a reply behind its prefix. tonic adds a prefix of its own.
    fn reply_to_tonic(&self, mut framed: Bytes) -> Bytes {
        if framed.len() <= SMALL_BYTES {
            framed.advance(Prefix::BYTES);
            return framed;
        }
        *self.reply.lock() = Some(framed);
        Bytes::new()
    }

    /// Gives the reply that this frame of tonic's stands for, behind its prefix.
    pub fn reply_from_tonic(&self, frame: Bytes) -> Bytes {
        self.reply.lock().take().unwrap_or(frame)
    }
}

/// The call that the layer has put in a request, and the request's one message.
pub fn unary(request: Request<Bytes>) -> (Arc<Call>, Bytes) {
    let (call, message) = split(request);
    let message = call.bypass.request_from_tonic(message);
    (call, message)
}

pub fn streaming(request: Request<Streaming<Bytes>>) -> (Arc<Call>, Messages) {
    let (call, stream) = split(request);
    (call.clone(), Messages { call, stream })
}

fn split<T>(request: Request<T>) -> (Arc<Call>, T) {
    let (_, mut extensions, message) = request.into_parts();
    let call = extensions.remove().expect("the layer has added the call");
    (call, message)
}

/// What a method gives to tonic for a reply, or for its failure.
pub fn reply(call: &Call, framed: Result<Bytes>) -> Result<Bytes, Status> {
    match framed {
        Ok(framed) => Ok(call.bypass.reply_to_tonic(framed)),
        Err(error) => Err(call.status(&error)),
    }
}

/// The messages of a streaming request.
pub struct Messages {
    call: Arc<Call>,
    stream: Streaming<Bytes>,
}

impl Messages {
    /// A large message holds its part of the budget until it is dropped.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let next = self.stream.message().await;
        if let Some(failure) = self.call.request_failure.get() {
            return Err(failure.clone());
        }
        // tonic gets only whole, small messages, so it has no reason of its own to fail.
        let message = next.map_err(|_| Error::Panic)?;
        Ok(message.map(|message| self.call.bypass.request_from_tonic(message)))
    }
}

/// Leaves messages encoded. `build.rs` names it to the generated server.
#[derive(Default)]
pub struct BytesCodec;

impl Codec for BytesCodec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

/// The buffers start small, and each reply is passed on in a frame of its own.
fn buffer_settings() -> BufferSettings {
    BufferSettings::new(256, 0)
}

impl Decoder for BytesCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffer_settings()
    }
}

impl Encoder for BytesCodec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffer_settings()
    }
}
