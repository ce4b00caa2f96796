//! Calling the service: choosing a replica and a call, and the ordered batch that reconnects.
//!
//! These futures belong on the thread that called `block_on`, beside a runtime with workers of its
//! own. They block on files and on their output, while the workers keep the connection alive.

mod address;
mod backoff;
pub mod batch;
mod calls;
mod error;
mod failover;
mod handshake;
mod liveness;
mod message_size;
mod replica;
mod retry;
mod sanitize;
mod solve;
mod source;

pub use address::{Address, AddressList};
pub use calls::Client;
pub use error::{CallError, CallResult, Rejection, pushback};
pub use failover::Target;
use retry::Retry;
pub use solve::Wanted;
pub use source::{Source, rooms, runs};
