//! What can go wrong on a connection before there is a call to blame.

use std::{fmt::Display, io};

use h2::Reason;

/// Its name is a label in metrics and logs.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    ConnectionLimit,
    Evicted,
    TlsHandshake,
    Http2Handshake,
    Protocol,
    Keepalive,
    StreamReset,
    HeadersTooLarge,
    NotGrpc,
}

impl Cause {
    pub fn because(self, detail: impl Display) -> TransportError {
        TransportError {
            cause: self,
            detail: detail.to_string(),
        }
    }

    /// A peer that merely leaves, as a TCP probe does, is no fault.
    pub fn of_io(self, error: &io::Error) -> Option<TransportError> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
        let left = matches!(
            error.kind(),
            UnexpectedEof | ConnectionReset | BrokenPipe | NotConnected
        );
        (!left).then(|| self.because(error))
    }

    pub fn of_h2(self, error: &h2::Error) -> Option<TransportError> {
        error
            .get_io()
            .map_or_else(|| Some(self.because(error)), |error| self.of_io(error))
    }
}

pub struct TransportError {
    pub cause: Cause,
    pub detail: String,
}

impl TransportError {
    /// h2 resets a stream without telling us, so this reads the meaning of a reset that it has sent.
    /// It answers a protocol error with headers first only when that answer is HTTP's 431.
    pub fn of_reset(reason: Reason, follows_headers: bool) -> Option<Self> {
        Some(match reason {
            Reason::NO_ERROR | Reason::CANCEL | Reason::STREAM_CLOSED => return None,
            Reason::PROTOCOL_ERROR if follows_headers => {
                Cause::HeadersTooLarge.because("a request has more than 32 KiB of headers")
            }
            Reason::PROTOCOL_ERROR => Cause::StreamReset.because(
                "PROTOCOL_ERROR: a header is malformed, such as an :authority that is not a host",
            ),
            _ => Cause::StreamReset.because(format_args!("{reason:?}: {reason}")),
        })
    }
}
