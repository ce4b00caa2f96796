//! An HTTP/2 host for gRPC services. It knows nothing of dungeons.

// In the order that a call meets them.
mod listener;

pub mod identity;

mod connection;
mod socket;

mod error;
mod request_body;
mod response;

pub use connection::{Handler, Http2, Peer};
pub use error::{Cause, TransportError};
pub use listener::{ListenAddress, Listener, Socket};
pub use request_body::RequestBody;
pub use response::Responder;
