//! The parts of gRPC's own protocol that the client and the server share.

use bytes::{Buf, BufMut, Bytes};
use heck::ToShoutySnakeCase;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use tonic::{Code, Status, metadata::GRPC_CONTENT_TYPE};

/// The trailer that tells a refused caller how long to wait (gRFC A6).
pub const PUSHBACK: &str = "grpc-retry-pushback-ms";

const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");

/// The most of any text from a caller that is logged.
const MAX_LOGGED_BYTES: usize = 128;

/// The five bytes before every message.
#[derive(Clone, Copy)]
pub struct Prefix {
    /// 1 for a compressed message, and 0 for a plain one.
    pub compressed: u8,
    pub length: usize,
}

impl Prefix {
    pub const BYTES: usize = 5;

    pub fn read(mut bytes: impl Buf) -> Self {
        Self {
            compressed: bytes.get_u8(),
            length: bytes.get_u32() as usize,
        }
    }

    /// Starts a buffer for a plain message of this length.
    fn write(length: usize) -> Vec<u8> {
        let mut framed = Vec::with_capacity(Self::BYTES + length);
        framed.put_u8(0);
        framed.put_u32(length as u32);
        framed
    }
}

pub fn with_prefix(message: &[u8]) -> Vec<u8> {
    [&Prefix::write(message.len()), message].concat()
}

/// Encodes a message behind its prefix.
pub fn encode(message: &impl prost::Message) -> Vec<u8> {
    let mut framed = Prefix::write(message.encoded_len());
    message.encode(&mut framed).expect("a vector has room");
    framed
}

/// Keeps `guard` alive until the last slice of `bytes` is dropped.
pub fn guarded(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Owner<G>(Bytes, G);
    impl<G> AsRef<[u8]> for Owner<G> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(bytes, guard))
}

pub fn response<B>(body: B) -> Response<B> {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

/// A status with no body, which clients know that they may retry. It also says which compression is
/// read, in case that was the fault.
pub fn trailers_only<B: Default>(trailers: HeaderMap) -> Response<B> {
    let mut response = response(B::default());
    let headers = response.headers_mut();
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    headers.extend(trailers);
    response
}

/// The first value of a header. A call has few, so looking at each is quicker than hashing the name.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a HeaderValue> {
    let found = headers.iter().find(|(key, _)| key.as_str() == name);
    found.map(|(_, value)| value)
}

pub fn is_ok(trailers: &HeaderMap) -> bool {
    header(trailers, "grpc-status").is_some_and(|code| code == "0")
}

pub fn ok_trailers() -> HeaderMap {
    HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))])
}

pub fn trailers(status: Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    // It cannot fail: the message is percent-encoded, and the details are base64.
    let _ = status.add_header(&mut trailers);
    trailers
}

pub fn request_id(headers: &HeaderMap) -> Option<String> {
    header(headers, "x-request-id").map(|id| loggable(id.as_bytes()))
}

/// A caller's text as a short line of ASCII.
pub fn loggable(text: &[u8]) -> String {
    let text = &text[..text.len().min(MAX_LOGGED_BYTES)];
    let is_plain = text
        .iter()
        .all(|byte| matches!(byte, b' '..=b'~') && !b"\\'\"".contains(byte));
    // Escaping is several times slower than copying, and every call has a user agent.
    if is_plain {
        String::from_utf8_lossy(text).into()
    } else {
        text.escape_ascii().to_string()
    }
}

/// A status code as the gRPC specification spells it.
pub fn code_name(code: Code) -> String {
    format!("{code:?}").to_shouty_snake_case()
}
