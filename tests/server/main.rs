//! The server binary, driven over real sockets.
#![cfg(feature = "cli")]

#[path = "../common/bare.rs"]
mod bare;
#[path = "../common/mod.rs"]
mod common;

mod parity;
mod support;

mod answers;
mod connections;
mod deadlines;
mod decoder;
mod diagnosis;
mod drain;
mod errors;
mod health_and_reflection;
mod memory;
mod mounted;
mod overload;
mod process;
mod reclaim;
mod settings;
mod simulation;
mod small_frames;
mod stacks;
mod streams;
mod telemetry;
mod tls;
mod traces;
