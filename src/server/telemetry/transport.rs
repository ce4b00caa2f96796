//! What can go wrong on a connection when there is no call to blame.

use std::fmt::Display;

/// Its name is a label in metrics and logs.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    ConnectionLimit,
    Evicted,
    TlsHandshake,
    Http2Handshake,
    Keepalive,
    NotGrpc,
}

impl Cause {
    pub fn because(self, detail: impl Display) -> TransportError {
        TransportError {
            cause: self,
            detail: detail.to_string(),
        }
    }
}

pub struct TransportError {
    pub cause: Cause,
    pub detail: String,
}
