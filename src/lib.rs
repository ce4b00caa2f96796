//! The Dungeon Game: the least starting health that takes a knight across a grid of gains and
//! losses, moving right or down.
//!
//! | Module | Feature | Use it to |
//! |---|---|---|
//! | [`solver`] | None | Solve grids in your own process |
//! | `proto` | `client` | Call a server |
//! | `service` | `service` | Mount the service in your own tonic server |
//!
//! These three are kept stable. The default feature `cli` adds the two programs, whose
//! modules are internal. `docs/architecture.md` describes them.

#[deny(missing_docs)]
pub mod solver;

#[cfg(any(feature = "client", feature = "service"))]
pub mod proto;
#[cfg(any(feature = "client", feature = "service"))]
pub use tonic;

#[cfg(feature = "service")]
#[cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "for our own host")
)]
#[deny(missing_docs)]
pub mod service;

#[cfg(feature = "service")]
#[cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "for our own host")
)]
mod pool;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod reason;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod wire;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod client;
#[cfg(feature = "cli")]
mod crypto;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod formats;
#[cfg(feature = "cli")]
mod parse;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod server;
