//! What crosses the network: limits, bounded decoding, and errors as statuses.

pub mod decode;
mod error;
#[cfg(feature = "cli")]
pub(crate) mod frames;
pub mod grpc;
mod limits;
mod packed;

pub use crate::proto as pb;
pub use error::{Error, Result};
pub use limits::Limit;

pub use pb::Limits;

/// Where the server listens, and the client dials, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// The compiled schema, for reflection.
pub const DESCRIPTOR: &[u8] = tonic::include_file_descriptor_set!("descriptor");
